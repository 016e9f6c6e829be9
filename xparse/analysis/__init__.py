"""Rule-based transformations of finished parses."""
