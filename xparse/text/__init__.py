"""From a string to RawSentences: normalization, lines and sentence boundaries."""
