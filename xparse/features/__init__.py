"""Conversion of sentences and raw text to arrays of ids, with NumPy and without torch."""
