"""Scripts that build the shipped models and data files."""
