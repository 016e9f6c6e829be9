"""Evaluation metrics and treebank statistics, without torch."""
