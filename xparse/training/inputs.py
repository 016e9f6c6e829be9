"""The input files of `adapt` and `distill`, read and validated before anything is written."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from more_itertools import flatten, side_effect

from xparse.errors import InputError
from xparse.formats.conll import read_conll
from xparse.formats.sentence import Layout, Sentence
from xparse.formats.validation import build_no_annotation_error, require_annotation
from xparse.io.reading import read_raw_lines
from xparse.pipeline.parser import Parser
from xparse.plugin.archives import load_reader
from xparse.plugin.readers import SentenceReader
from xparse.text.inputs import (
    InputFormat,
    InputSentence,
    get_deduplication_key,
    read_input_sentences,
)
from xparse.text.splitting import split_sentences


@dataclass(frozen=True)
class InputFiles:
    """The paths of a run's data. `encoding` applies to all of them."""

    dev: Path
    train: Path | None = None
    unlabeled: tuple[Path, ...] = ()
    unlabeled_format: InputFormat = "conll"
    encoding: str = "utf-8"

    def get_paths_by_role(self) -> dict[str, Path]:
        """Return the resolved paths under the keys `dev`, `train`, `unlabeled 1` and so on."""
        paths = {"dev": self.dev, "train": self.train}
        paths |= {f"unlabeled {number}": path for number, path in enumerate(self.unlabeled, 1)}
        return {role: path.resolve() for role, path in paths.items() if path is not None}


class TrainingInputs:
    """The sentences of `files`, validated for `parser`, which was loaded from `archive`.

    Dev sentences are excluded from all training data, and counted by file in `excluded_counts`.
    """

    def __init__(self, files: InputFiles, archive: Path, parser: Parser) -> None:
        if not (files.train or files.unlabeled):
            raise InputError("no training data: pass --train, --unlabeled or both")
        reader = load_reader(archive)
        assert isinstance(reader, SentenceReader)
        self.files, self.parser, self.reader = files, parser, reader
        self.dev = self._read_gold(files.dev)
        # In raw text, one dev sentence may be split into several.
        keys = [get_deduplication_key(sentence) for sentence in self.dev]
        self.dev_keys = {*keys, *map(get_deduplication_key, split_sentences(keys, "dev"))}
        self.excluded_counts: dict[str, int] = {}
        self.train = self._read_train(files.train) if files.train else []
        if parser.layout is not Layout.TREE:
            require_annotation(self.train)
        self.unlabeled_count = sum(map(self._count_unlabeled, files.unlabeled))

    def stream_unlabeled(self) -> Iterator[InputSentence]:
        """Return a lazy iterator over the unlabelled sentences, which may not fit in memory."""
        sentences = flatten(map(self._read_unlabeled, self.files.unlabeled))
        return (sentence for sentence in sentences if not self._is_in_dev(sentence))

    def _read_gold(self, path: Path) -> list[Sentence]:
        sentences = read_conll(path, self.parser.layout, encoding=self.files.encoding)
        validated = self.reader.validate_gold(sentences, str(path))
        return list(side_effect(self.reader.features.require_tags, validated))

    def _read_train(self, path: Path) -> list[Sentence]:
        sentences = self._read_gold(path)
        train = [sentence for sentence in sentences if not self._is_in_dev(sentence)]
        self._record_exclusions(path, len(sentences), len(sentences) - len(train))
        return train

    def _read_unlabeled(self, path: Path) -> Iterator[InputSentence]:
        lines = read_raw_lines(path, self.files.encoding)
        sentences = read_input_sentences(
            lines, self.files.unlabeled_format, self.parser.layout, str(path)
        )
        return side_effect(self.parser.word_encoder.validate_input, filter(len, sentences))

    def _count_unlabeled(self, path: Path) -> int:
        """Validate the file `path`, and return the number of its sentences outside the dev set."""
        if path.exists() and not path.is_file():
            raise InputError("must be a regular file, because it is read twice", str(path))
        counts = Counter(map(self._is_in_dev, self._read_unlabeled(path)))
        self._record_exclusions(path, counts.total(), excluded_count=counts[True])
        return counts[False]

    def _is_in_dev(self, sentence: InputSentence) -> bool:
        return get_deduplication_key(sentence) in self.dev_keys

    def _record_exclusions(self, path: Path, sentence_count: int, excluded_count: int) -> None:
        """Store `excluded_count` for `path`. Raise if none of its `sentence_count` remain."""
        if not sentence_count:
            raise build_no_annotation_error(None, str(path))
        if excluded_count == sentence_count:
            raise InputError("every sentence is in the dev file too; split the data", str(path))
        if excluded_count:
            self.excluded_counts[str(path)] = excluded_count
