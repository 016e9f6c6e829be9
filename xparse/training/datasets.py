"""A stage's training files: annotated sentences, and a teacher's parses of unlabelled text."""

import hashlib
import logging
import random
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from more_itertools import constrained_batches, interleave_evenly

from xparse.archives.export_format import EXPORT_METADATA
from xparse.archives.files import ARCHIVE, unpack_archive
from xparse.backends.torch_precision import has_bf16
from xparse.errors import InputError
from xparse.export import export_archive
from xparse.features.word_annotations import copy_annotation, has_annotation
from xparse.formats.sentence import Sentence
from xparse.io.progress import track_progress
from xparse.io.writing import open_output
from xparse.loading import load_parser
from xparse.pipeline.parser import Parser
from xparse.plugin.tracing import ExportError
from xparse.text.inputs import InputSentence, get_deduplication_key
from xparse.training.inputs import TrainingInputs
from xparse.training.trainer import resolve_training_device

# Gold sentences are oversampled to this fraction of the pseudo-labelled words, up to a limit.
_GOLD_FRACTION, _MAX_GOLD_COPIES = 0.1, 5
# From this size, nearly halving the labelling time, even of bf16, is worth a little accuracy.
_MIN_SENTENCES_FOR_INT8 = 20_000
# An interruption loses the parses of at most one transaction.
_CHARACTERS_PER_TRANSACTION = 30_000

_logger = logging.getLogger(__name__)


class CorpusSize(NamedTuple):
    """The numbers of sentences, words and characters in a corpus."""

    sentence_count: int
    word_count: int
    character_count: int

    @classmethod
    def from_sentences(cls, sentences: Sequence[Sentence]) -> CorpusSize:
        """Return the size of `sentences`."""
        forms = [form for sentence in sentences for form in sentence.forms]
        return cls(len(sentences), len(forms), sum(map(len, forms)))


class TrainingData(NamedTuple):
    """The training files of a stage, and their total size."""

    paths: list[Path]
    size: CorpusSize

    @property
    def data_path(self) -> str:
        """The paths as the value of a config's `train_data_path`."""
        return ",".join(map(str, self.paths))


def write_annotated_data(sentences: list[Sentence], directory: Path) -> TrainingData:
    """Write `sentences` to one training file in `directory`, and return its path and size."""
    paths = _write_shards(map(str, sentences), directory, shard_count=1)
    return TrainingData(paths, CorpusSize.from_sentences(sentences))


def write_pseudo_labeled_data(
    teacher: Path,
    inputs: TrainingInputs,
    directory: Path,
    *,
    device: str,
    seed: int,
    shard_count: int = 1,
) -> TrainingData:
    """Write the gold sentences of `inputs` and `teacher`'s parses of the rest, in random order.

    `teacher` runs on `device`, and its parses are cached in `directory` for a resumed run. `seed`
    shuffles the gold sentences. Return the paths of up to `shard_count` files, and their size.
    """
    parser = _load_teacher(teacher, device, inputs.unlabeled_count)
    gold = complete_annotation(parser, inputs.train)
    random.Random(seed).shuffle(gold)
    directory.mkdir(parents=True, exist_ok=True)
    with open_pseudo_label_store(directory / "labelled.sqlite") as store:
        total = inputs.unlabeled_count
        store.label_sentences(
            track_progress(inputs.stream_unlabeled(), "sentence", total=total), parser
        )
        store_size = store.compute_size()
        gold_word_count = max(sum(map(len, gold)), 1)
        copy_count = round(_GOLD_FRACTION * store_size.word_count / gold_word_count)
        gold *= min(max(copy_count, 1), _MAX_GOLD_COPIES)
        sentences = interleave_evenly(
            [store.iterate_shuffled(), map(str, gold)], [store_size.sentence_count, len(gold)]
        )
        size = CorpusSize(*map(sum, zip(store_size, CorpusSize.from_sentences(gold), strict=True)))
        paths = _write_shards(sentences, directory, min(shard_count, size.sentence_count))
        return TrainingData(paths, size)


def complete_annotation(parser: Parser, trees: list[Sentence]) -> list[Sentence]:
    """Return the fully annotated `trees`, then the partial ones as completed by `parser`.

    Predicted arcs are flagged as guessed. Trees without any arc or entity tag are dropped. An
    annotation that `parser` predicts and no tree has, such as entities, is taken from `parser`,
    so that fine-tuning does not degrade its head.
    """
    complete_trees = [tree for tree in trees if tree.is_annotated]
    partial_trees = [
        tree
        for tree in trees
        if not tree.is_annotated and (tree.has_entity_tags or any(word.arcs for word in tree))
    ]
    missing_names = [
        name
        for name in parser.word_encoder.annotator.labels
        if not any(has_annotation(tree, name) for tree in trees)
    ]
    if missing_names:
        complete_trees = deepcopy(complete_trees)
        parses = parser.stream(complete_trees, confidence=False)
        for tree, parse in zip(complete_trees, parses, strict=True):
            for name in missing_names:
                copy_annotation(parse, tree, name)
    if not partial_trees:
        return complete_trees
    return complete_trees + parser.parse(partial_trees, confidence=False, keep_arcs=True)


class PseudoLabelStore:
    """A teacher's parses in `database`, keyed by a text hash, which deduplicates and shuffles."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        database.execute(
            "CREATE TABLE IF NOT EXISTS parses (key INTEGER PRIMARY KEY, words, characters, conll)"
        )

    def label_sentences(self, sentences: Iterable[InputSentence], teacher: Parser) -> None:
        """Parse with `teacher`, and store, those of `sentences` that are not stored yet."""
        items = ((_hash_sentence(sentence), sentence) for sentence in sentences)
        new_items = (item for item in items if not self._has_key(item[0]))
        batches = constrained_batches(
            new_items, _CHARACTERS_PER_TRANSACTION, get_len=lambda item: len(item[1]), strict=False
        )
        for batch in map(dict, batches):
            parses = teacher.stream(batch.values(), confidence=False)
            rows = [
                (key, len(parse), sum(map(len, parse.forms)), str(parse))
                for key, parse in zip(batch, parses, strict=True)
            ]
            with self.database:
                self.database.executemany("INSERT OR IGNORE INTO parses VALUES (?, ?, ?, ?)", rows)

    def compute_size(self) -> CorpusSize:
        """Return the total size of the stored parses."""
        query = "SELECT count(*), sum(words), sum(characters) FROM parses"
        return CorpusSize(*self.database.execute(query).fetchone())

    def iterate_shuffled(self) -> Iterator[str]:
        """Return an iterator over the CoNLL text of each parse, in hash order."""
        return (text for (text,) in self.database.execute("SELECT conll FROM parses ORDER BY key"))

    def _has_key(self, key: int) -> bool:
        return any(self.database.execute("SELECT 1 FROM parses WHERE key = ?", [key]))


@contextmanager
def open_pseudo_label_store(path: Path) -> Iterator[PseudoLabelStore]:
    """Yield the store in the SQLite file `path`, which is created if it is missing."""
    try:
        with closing(sqlite3.connect(path)) as database:
            yield PseudoLabelStore(database)
    except sqlite3.DatabaseError as error:  # such as a full disk
        raise InputError(str(error), str(path)) from None


def _hash_sentence(sentence: InputSentence) -> int:
    digest = hashlib.blake2b(get_deduplication_key(sentence).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)


def _load_teacher(archive: Path, device: str, sentence_count: int) -> Parser:
    """Return the parser of `archive` on `device`, in a precision that suits `sentence_count`.

    int8 costs a pretrained encoder two points of LAS on torch, but under one on ONNX Runtime.
    """
    if device == "cpu" and sentence_count >= _MIN_SENTENCES_FOR_INT8:
        with unpack_archive(archive) as archive_directory:
            if (archive_directory / EXPORT_METADATA).exists():
                return load_parser(archive_directory, precision="int8")
            with tempfile.TemporaryDirectory() as temporary_directory:
                exported_archive = Path(temporary_directory, ARCHIVE)
                try:
                    export_archive(archive_directory, exported_archive, str(archive))
                except ExportError as error:
                    _logger.warning("%s; labelling on torch, which is slower", error)
                else:
                    return load_parser(exported_archive, precision="int8")
    precision = "bf16" if has_bf16(resolve_training_device(device)) else None
    return load_parser(archive, device=device, precision=precision)


def _write_shards(sentences: Iterable[str], directory: Path, shard_count: int) -> list[Path]:
    """Write `sentences` round-robin to `shard_count` files in `directory`; return their paths."""
    directory.mkdir(parents=True, exist_ok=True)
    names = [f"train.{index}" for index in range(shard_count)] if shard_count > 1 else ["train"]
    paths = [directory / name for name in names]
    with ExitStack() as stack:
        outputs = [stack.enter_context(open_output(path)) for path in paths]
        for sentence, output in zip(sentences, cycle(outputs)):
            output.write(sentence)
    return paths
