"""Importing this package registers all of xparse with AllenNLP."""

# ruff: noqa: F401
from xparse.network import embedders, encoders, pretrained_encoder
from xparse.plugin import (
    callbacks,
    cascade_biaffine,
    character_tagger,
    indexers,
    initializers,
    joint_model,
    metrics,
    optimization,
    patches,
    predictors,
    readers,
    samplers,
    stack_pointer,
    tracing,
    vocabulary,
)
