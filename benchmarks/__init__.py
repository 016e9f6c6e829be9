"""Measurements of xparse and its peers: see docs/speed.md."""
