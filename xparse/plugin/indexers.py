"""Converting a config's `token_indexers` to features, which encode a whole batch at once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from allennlp.common.checks import ConfigurationError
from allennlp.data import Batch, Instance, Token, TokenIndexer
from allennlp.data.fields import TextField
from allennlp.data.token_indexers import SingleIdTokenIndexer

from xparse.features.feature_set import Arrays, CharacterLookup, Feature, Lookup, WordLookup
from xparse.features.lexicon import LexiconMatches
from xparse.features.tokens import Tokens
from xparse.features.vocabulary import Vocabulary
from xparse.features.wordpieces import Wordpieces
from xparse.plugin.vocabulary import SharedVocabulary

_INDEXER_KEY = "indexer"


class FeatureIndexer(TokenIndexer):
    """Makes an xparse `feature` configurable as an indexer. Only xparse's readers support it."""

    def __init__(self, feature: Feature) -> None:
        super().__init__()
        self.feature = feature


@TokenIndexer.register("words")
class WordIndexer(FeatureIndexer):
    """Word ids, for the `word_embedding` embedder."""

    def __init__(self, namespace: str = "tokens", lowercase_tokens: bool = False) -> None:
        super().__init__(WordLookup("forms", namespace, lowercase_tokens))


@TokenIndexer.register("spelling")
class SpellingIndexer(FeatureIndexer):
    """Character ids. A word longer than `max_characters` is truncated in the middle."""

    def __init__(self, namespace: str = "token_characters", max_characters: int = 32) -> None:
        super().__init__(CharacterLookup(namespace, max_characters))


@TokenIndexer.register("wordpieces")
class WordpieceIndexer(FeatureIndexer):
    """Wordpiece ids, for the `pretrained_encoder` embedder.

    A word longer than `max_pieces` is truncated in the middle. `lowercase_tokens` is for a
    tokenizer that preserves case but has no uppercase wordpieces.
    """

    def __init__(
        self, namespace: str = "encoder", max_pieces: int = 32, lowercase_tokens: bool = False
    ) -> None:
        super().__init__(Wordpieces(namespace, max_pieces, lowercase_tokens))


@TokenIndexer.register("context")
class ContextIndexer(FeatureIndexer):
    """Ids of the `column` `bigrams` or `categories` (Unicode), in a namespace of the same name."""

    def __init__(self, column: str) -> None:
        if column not in ("bigrams", "categories"):
            raise ConfigurationError(f"column should be bigrams or categories, not {column!r}")
        super().__init__(Lookup(column, column))


@TokenIndexer.register("lexicon")
class LexiconIndexer(FeatureIndexer):
    """The classes of the listed words at each unit, for a joint model's `lexicon`.

    Its key in `token_indexers` must be `lexicon` too.
    """

    def __init__(self) -> None:
        super().__init__(LexiconMatches())


def to_feature(indexer: TokenIndexer, columns: Mapping[str, str]) -> Feature:
    """Return the feature that is equivalent to `indexer`.

    `columns` maps the `feature_name` of a `single_id` indexer to an attribute of `Tokens`.
    """
    if isinstance(indexer, FeatureIndexer):
        return indexer.feature
    if type(indexer) is SingleIdTokenIndexer and indexer._feature_name in columns:
        adds_tokens = indexer._start_tokens or indexer._end_tokens
        if not adds_tokens and indexer.namespace is not None:
            column = columns[indexer._feature_name]
            return Lookup(column, indexer.namespace, indexer.lowercase_tokens)
    return _IndexerFeature(indexer)


class _IndexerFeature(Feature):
    """Runs an `indexer` that has no equivalent feature through AllenNLP, token by token."""

    def __init__(self, indexer: TokenIndexer) -> None:
        self.indexer = indexer

    def encode(self, batch: Sequence[Tokens], vocabulary: Vocabulary) -> Arrays:
        assert isinstance(vocabulary, SharedVocabulary)
        instances = Batch([Instance({"text": self._build_field(tokens)}) for tokens in batch])
        instances.index_instances(vocabulary.source)
        tensors: Any = instances.as_tensor_dict()
        return {name: tensor.numpy() for name, tensor in tensors["text"][_INDEXER_KEY].items()}

    def iterate_vocabulary_items(self, tokens: Tokens) -> Iterable[tuple[str, str]]:
        counts: dict[str, Any] = defaultdict(Counter)
        self._build_field(tokens).count_vocab_items(counts)
        return [(name, item) for name, counter in counts.items() for item in counter.elements()]

    def _build_field(self, tokens: Tokens) -> TextField:
        rows = zip_longest(tokens.forms, tokens.upos, tokens.xpos)
        words = [Token(form, pos_=upos, tag_=xpos) for form, upos, xpos in rows]
        return TextField(words, {_INDEXER_KEY: self.indexer})
