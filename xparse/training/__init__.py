"""The `adapt` and `distill` jobs, which run AllenNLP's trainer in stages."""
