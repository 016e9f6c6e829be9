"""Reading input, writing output atomically, and output directories."""
