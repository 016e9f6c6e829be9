"""Embedders, encoders, heads and losses. Their inputs and outputs are tensors."""
