"""The prediction path: segmentation, encoding on a backend, and decoding. NumPy only."""
