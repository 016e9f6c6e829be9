"""The HTTP server of `xparse serve`.

AllenNLP imports every public module, so those that need the `serve` extra start with `_`.
"""
