"""The embedder of lexicon features, and the reading of a word list for it."""

from bisect import bisect_right
from collections import Counter

import regex
import torch
from allennlp.common import FromParams
from allennlp.common.checks import ConfigurationError
from allennlp.data import Vocabulary
from torch import Tensor, nn

from xparse.archives.files import VOCABULARY, read_archive
from xparse.builtin import BUILT_IN_FILES
from xparse.errors import InputError, Location
from xparse.features.lexicon import (
    CLASS_COUNT,
    MAX_WORD_LENGTH,
    MIN_WORD_LENGTH,
    SLOT_COUNT,
    Lexicon,
)
from xparse.features.vocabulary import LEXICON
from xparse.io.reading import read_lines
from xparse.text.normalization import normalize_script

_FREQUENCY_BOUNDS = (10, 100, 1000)
_BUCKET_COUNT = len(_FREQUENCY_BOUNDS) + 1
_MAX_TAG_COUNT = (CLASS_COUNT - 1) // _BUCKET_COUNT
_ENTRY = regex.compile(r"(?P<word>\S+)(?:\s+(?P<frequency>[0-9]+))?(?:\s+(?P<tag>\S+))?")
_LISTABLE_WORD = regex.compile(rf"\p{{Han}}{{{MIN_WORD_LENGTH},{MAX_WORD_LENGTH}}}")


class LexiconEmbedder(nn.Module, FromParams):
    """`W sum_s E[s, class_s]`, over a unit's slots `s`. It requires the `lexicon` indexer.

    `W` is initially 0, so a lexicon can be added to a trained model. The model sets `output_dim`.
    `pretrained_file` is a word list, or the name of a built-in model, whose lexicon is used unless
    the vocabulary has one. AllenNLP removes that option when it loads an archive.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        output_dim: int,
        embedding_dim: int = 32,
        pretrained_file: str | None = None,
    ) -> None:
        super().__init__()
        stored = vocab.get_token_to_index_vocabulary(LEXICON)
        has_lexicon = len(stored) > 2  # the others are the padding and the unknown item
        if pretrained_file is None or pretrained_file in BUILT_IN_FILES:
            if not has_lexicon:
                vocab.add_token_to_namespace(_read_builtin_lexicon(pretrained_file), LEXICON)
        else:
            serialized = read_word_list(pretrained_file).serialize()
            if has_lexicon and serialized not in stored:
                raise ConfigurationError(
                    f"the source model was trained with another lexicon than {pretrained_file}"
                )
            vocab.add_token_to_namespace(serialized, LEXICON)
        self.embedding = nn.Embedding(SLOT_COUNT * CLASS_COUNT, embedding_dim)
        self.project = nn.Linear(embedding_dim, output_dim, bias=False)
        nn.init.normal_(self.embedding.weight, std=SLOT_COUNT**-0.5)
        nn.init.zeros_(self.project.weight)

    def forward(self, tokens: Tensor) -> Tensor:
        """Return (batch, unit, output_dim) for the word classes `tokens`, (batch, unit, slot)."""
        offsets = CLASS_COUNT * torch.arange(SLOT_COUNT, device=tokens.device)
        return self.project(self.embedding(tokens + offsets).sum(2))


def read_word_list(path: str) -> Lexicon:
    """Return the lexicon of the file `path`, whose lines are `WORD [FREQUENCY] [TAG]`.

    A word's class is its tag and the magnitude of its frequency. Only words of Han characters,
    within the lexicon's length limits, are kept.
    """
    entries: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(read_lines(path), start=1):
        if entry := _ENTRY.fullmatch(line.strip()):
            word = normalize_script(entry["word"])
            if _LISTABLE_WORD.fullmatch(word):
                values = int(entry["frequency"] or 0), entry["tag"] or ""
                entries[word] = max(values, entries.get(word, values))
        elif line.strip():
            raise InputError("expected WORD [FREQUENCY] [TAG]", Location(path, number))
    if not entries:
        raise InputError(f"no word has {MIN_WORD_LENGTH} to {MAX_WORD_LENGTH} Han characters", path)
    tag_counts = Counter(tag for _, tag in entries.values())
    # The rarest tags share the last index.
    tag_indices = {
        tag: min(index, _MAX_TAG_COUNT - 1)
        for index, (tag, _) in enumerate(tag_counts.most_common())
    }
    return Lexicon.from_classes(
        {
            word: 1 + tag_indices[tag] * _BUCKET_COUNT + bisect_right(_FREQUENCY_BOUNDS, frequency)
            for word, (frequency, tag) in entries.items()
        }
    )


def _read_builtin_lexicon(name: str | None) -> str:
    """Return the serialized lexicon of the built-in model `name`."""
    if name is None:
        raise ConfigurationError("lexicon requires a pretrained_file: a word list, or builtin")
    return (read_archive(name) / VOCABULARY / f"{LEXICON}.txt").read_bytes().decode().split()[-1]
