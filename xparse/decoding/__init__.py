"""Algorithms that decode scores into words, trees and graphs. They depend only on NumPy."""
