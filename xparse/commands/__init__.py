"""One module for each `xparse` subcommand. A module's docstring is its help text."""
