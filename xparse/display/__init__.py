"""Diagrams of parses and plots of scores, without torch."""
