"""Initializing a model's weights from a trained archive."""

import re
from typing import Any

import torch
from allennlp.common.checks import ConfigurationError
from allennlp.data import Vocabulary
from allennlp.models import Model
from allennlp.modules import Embedding
from allennlp.nn import Initializer, InitializerApplicator
from torch import Tensor

from xparse.features.vocabulary import LABELS
from xparse.network.graphs import PairLabeler
from xparse.network.pretrained_encoder import merge_adapters
from xparse.network.scorer import DiagonalLabelBiaffine, LabelBiaffine
from xparse.plugin.archives import open_archive

# In a joint model this matches only the parser's scorers, so the tagger's is always copied.
_SCORER_PARAMETER = re.compile(r"(parser\.)?(scorer|pair_labeler)\.")
# The modules of a joint model that work without training, so the source need not have them.
_OPTIONAL_PARAMETER = re.compile(r"annotation_heads\.|tagger\.lexicon\.")


@Initializer.register("from_archive")
class FromArchive(Initializer):
    """Copies the weights in `archive_file`, except the scorer's unless `keep_scorer` is set.

    The rows of words, characters, tags and labels are matched by token, so `vocab` may be larger
    than the source's or in another order. New tokens keep their initial rows. With `merged`, the
    source's adapters are merged into its encoder, for a target model without adapters.
    """

    def __init__(
        self, vocab: Vocabulary, archive_file: str, keep_scorer: bool = False, merged: bool = False
    ) -> None:
        source = open_archive(archive_file).model
        if merged:
            merge_adapters(source)
        self.archive_file = archive_file
        self.keep_scorer = keep_scorer
        self.vocab, self.source_vocab = vocab, source.vocab
        self.weights = {name: weight.data for name, weight in source.named_parameters()}
        self.namespaces = _find_row_namespaces(source)

    def __call__(self, tensor: Tensor, **kwargs: Any) -> None:
        name = kwargs["parameter_name"]
        if _SCORER_PARAMETER.match(name) and not self.keep_scorer:
            return
        if name not in self.weights:
            if _OPTIONAL_PARAMETER.match(name):
                return
            raise ConfigurationError(f"{self.archive_file} has no parameter {name}")
        target, source = tensor.data, self.weights[name]
        target_rows: Any = ...
        if namespace := self.namespaces.get(name):
            source_ids = self.source_vocab.get_token_to_index_vocabulary(namespace)
            target_ids = self.vocab.get_token_to_index_vocabulary(namespace)
            shared_tokens = [token for token in source_ids if token in target_ids]
            source_rows = [source_ids[token] for token in shared_tokens]
            target_rows = [target_ids[token] for token in shared_tokens]
            source = source.view(len(source_ids), -1)[source_rows]
            target = target.view(len(target_ids), -1)
        if target[target_rows].shape != source.shape:
            raise ConfigurationError(
                f"{name} has shape {tuple(self.weights[name].shape)} in {self.archive_file}, but "
                f"{tuple(tensor.shape)} here: the config needs the source model's sizes"
            )
        target[target_rows] = source

    def require_source_parameters(self, names: list[str]) -> None:
        """Raise a ConfigurationError if the target's parameter `names` lack one of the source's."""
        required = {name for name in self.weights if not name.startswith("annotation_heads.")}
        if missing := sorted(required.difference(names)):
            raise ConfigurationError(
                f"{self.archive_file} has parameters that this model lacks, such as {missing[0]}: "
                "the config needs the source model's modules"
            )


def apply_initializers(model: Model, applicator: InitializerApplicator | None) -> None:
    """Apply `applicator` to `model`. Reject an unmatched pattern, for which AllenNLP only warns."""
    if applicator is None:
        return
    names = [name for name, _ in model.named_parameters()]
    for pattern, initializer in applicator._initializers:
        matches = [name for name in names if re.search(pattern, name)]
        if not matches:
            raise ConfigurationError(f"the initializer pattern {pattern!r} matches no parameter")
        if isinstance(initializer, FromArchive) and matches == names:
            initializer.require_source_parameters(names)
    with torch.no_grad():
        applicator(model)


def _find_row_namespaces(model: Model) -> dict[str, str]:
    """Return the vocabulary namespace of each parameter of `model` that has one row per token."""
    namespaces = {}
    for path, module in model.named_modules():
        if isinstance(module, Embedding) and module._vocab_namespace:
            namespaces[f"{path}.weight"] = module._vocab_namespace
        elif isinstance(module, LabelBiaffine | DiagonalLabelBiaffine):
            namespaces.update({name: LABELS for name, _ in module.named_parameters(path)})
        elif isinstance(module, PairLabeler):
            namespaces |= dict.fromkeys((f"{path}.output.weight", f"{path}.output.bias"), LABELS)
    return namespaces
