"""AllenNLP DatasetReaders: one for each treebank layout, and one for the tagger."""

import os
import re
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from allennlp.common.checks import ConfigurationError
from allennlp.common.file_utils import cached_path
from allennlp.data import DatasetReader, Field, Instance, TokenIndexer
from allennlp.data.token_indexers import SingleIdTokenIndexer
from more_itertools import flatten

from xparse.archives.files import CONFIG, META, VOCABULARY
from xparse.errors import InputError
from xparse.features.feature_set import FeatureSet
from xparse.features.tokens import Tokens
from xparse.features.vocabulary import LABELS, UNIT_LABELS
from xparse.formats.conll import parse_conll
from xparse.formats.sentence import Layout, Sentence
from xparse.formats.validation import build_no_annotation_error, validate_gold, validate_graphs
from xparse.io.reading import PathLike, is_url, read_lines
from xparse.plugin.fields import (
    AnnotationsField,
    ArcsField,
    LazyMetadataField,
    TokensField,
    build_unit_fields,
)
from xparse.plugin.indexers import to_feature

# The files that AllenNLP writes to a run directory before it has read all of the data.
_STARTUP_FILE = re.compile(
    "|".join([*map(re.escape, (CONFIG, META, VOCABULARY)), r"out(_worker\d+)?\.log"])
)


class TreebankReader(DatasetReader):
    """Reads a file, a URL, or a comma-separated list of them, in `encoding`.

    A data loader's workers shard the files if there are enough, and otherwise the sentences.
    Distributed training shards the sentences. Turn `distribute` off for validation data: AllenNLP
    stops all processes when the first runs out of batches, which would leave sentences unscored.
    `both_scripts` normalizes traditional characters to simplified ones, and unifies full-width and
    half-width variants.
    """

    layout: ClassVar[Layout]
    # By the `feature_name` of a `single_id` indexer, the attribute of `Tokens` that it indexes.
    columns: ClassVar[dict[str, str]]

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        encoding: str = "utf-8",
        distribute: bool = True,
        both_scripts: bool = False,
        max_instances: int | None = None,
        serialization_dir: str | None = None,
    ) -> None:
        super().__init__(
            max_instances,
            manual_distributed_sharding=True,
            manual_multiprocess_sharding=True,
            serialization_dir=serialization_dir,
        )
        indexers = token_indexers or {"tokens": SingleIdTokenIndexer()}
        features = {name: to_feature(indexer, self.columns) for name, indexer in indexers.items()}
        self.features = FeatureSet(features, both_scripts=both_scripts)
        self.encoding = encoding
        if not distribute:
            self._set_distributed_info(None)

    def text_to_instance(  # type: ignore[override]
        self, sentence: Sentence, *, gold: bool = False
    ) -> Instance:
        """Return the instance of `sentence`. With `gold`, a parser's instance has the arcs too."""
        raise NotImplementedError

    def validate_gold(self, sentences: Iterator[Sentence], source: str) -> Iterator[Sentence]:
        """Yield the `sentences` of the file `source` to train on. Reject invalid annotation."""
        raise NotImplementedError

    def read_sentences(self, paths: PathLike, *, gold: bool) -> Iterator[Sentence]:
        """Yield the sentences of the comma-separated `paths`. With `gold`, validate them."""
        for path in _split_paths(paths):
            local_path = cached_path(path) if is_url(path) else os.path.expanduser(path)
            sentences = parse_conll(read_lines(local_path, self.encoding), self.layout, path)
            yield from self.validate_gold(sentences, path) if gold else sentences

    def _read(self, file_path: PathLike) -> Iterator[Instance]:
        paths = _split_paths(file_path)
        worker, distributed = self.get_worker_info(), self.get_distributed_info()
        if worker and not distributed and len(paths) >= worker.num_workers:
            paths, worker = paths[worker.id :: worker.num_workers], None
        sentences = flatten(self.read_sentences(path, gold=True) for path in paths)
        if distributed:
            sentences = islice(sentences, distributed.global_rank, None, distributed.world_size)
        if worker:
            sentences = islice(sentences, worker.id, None, worker.num_workers)
        try:
            yield from (self.text_to_instance(sentence, gold=True) for sentence in sentences)
        except InputError, OSError:
            if self.serialization_dir:
                _clear_unstarted_run(Path(self.serialization_dir))
            raise

    def apply_token_indexers(self, instance: Instance) -> None:
        tokens = instance["tokens"]
        assert isinstance(tokens, TokensField)
        tokens.features = self.features


class SentenceReader(TreebankReader):
    """The base of the parsers' readers. Every sentence must have the tags that an indexer reads.

    With `from_text`, for a joint model, the tokens are characters, and the words and the tags in
    `column` are targets.
    """

    columns: ClassVar = {"text": "forms", "pos_": "upos", "tag_": "xpos"}

    def __init__(self, from_text: bool = False, column: str = "upos", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.from_text, self.column = from_text, _validate_tag_column(column)
        if from_text and self.features.tag_namespaces:
            raise ConfigurationError("with from_text, token_indexers cannot read tags")

    def validate_gold(self, sentences: Iterator[Sentence], source: str) -> Iterator[Sentence]:
        return validate_gold(sentences, source)

    def text_to_instance(  # type: ignore[override]
        self, sentence: Sentence, *, gold: bool = False
    ) -> Instance:
        self.features.require_tags(sentence)
        fields: dict[str, Field[Any]]
        if self.from_text:
            fields = build_unit_fields(sentence, self.column, UNIT_LABELS)
            fields["annotations"] = AnnotationsField(sentence, self.column)
        else:
            tokens = TokensField(Tokens.from_sentence(sentence), sentence)
            fields = {"sentences": LazyMetadataField(sentence), "tokens": tokens}
        if gold:
            fields["arcs"] = ArcsField(sentence)
        return Instance(fields)


class GraphsReader(SentenceReader):
    """Rejects gold data that consists only of trees, unless `allow_trees` is set."""

    def __init__(self, allow_trees: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.allow_trees = allow_trees

    def validate_gold(self, sentences: Iterator[Sentence], source: str) -> Iterator[Sentence]:
        gold = super().validate_gold(sentences, source)
        return gold if self.allow_trees else validate_graphs(gold, source)


@DatasetReader.register("conllu_trees")
class ConlluTreesReader(SentenceReader):
    """Reads CoNLL-U and CoNLL-X trees."""

    layout = Layout.TREE


@DatasetReader.register("semeval2016_graphs")
class SemEval2016GraphsReader(GraphsReader):
    """Reads graphs with one row per arc, in which a word's ID repeats for each of its heads."""

    layout = Layout.SEMEVAL


@DatasetReader.register("conllu_graphs")
class ConlluGraphsReader(GraphsReader):
    """Reads graphs in the DEPS column. Training and scoring ignore the arcs of empty nodes."""

    layout = Layout.DEPS


@DatasetReader.register("tagged_characters")
class CharacterReader(TreebankReader):
    """Reads the forms and the tags in `column` of any layout, as one label per character."""

    layout = Layout.SEMEVAL  # the most permissive
    # The taggers in format 1 archives index bigrams as `lemma_`, and categories as `ent_type_`.
    columns: ClassVar = {"text": "forms", "lemma_": "bigrams", "ent_type_": "categories"}

    def __init__(self, column: str = "upos", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.column = _validate_tag_column(column)

    def validate_gold(self, sentences: Iterator[Sentence], source: str) -> Iterator[Sentence]:
        is_empty = True
        for sentence in filter(len, sentences):
            if not sentence.has_tags(self.column):
                raise InputError(
                    f"a tagger learns from {self.column.upper()} tags, and the sentence has none",
                    sentence.location,
                )
            is_empty = False
            yield sentence
        if is_empty:
            raise build_no_annotation_error(None, source)

    def text_to_instance(  # type: ignore[override]
        self, sentence: Sentence, *, gold: bool = False
    ) -> Instance:
        return Instance(build_unit_fields(sentence, self.column, LABELS))


def _validate_tag_column(column: str) -> str:
    if column not in ("upos", "xpos"):
        raise ConfigurationError(f"column should be upos or xpos, not {column!r}")
    return column


def _split_paths(paths: PathLike) -> list[str]:
    """Return `paths` split at commas, unless it is the path of one existing file."""
    text = os.fspath(paths)
    return [text] if os.path.exists(text) else list(map(str.strip, text.split(",")))


def _clear_unstarted_run(directory: Path) -> None:
    """Empty the run `directory` if it has only startup files, so that AllenNLP accepts a retry."""
    entries = list(directory.iterdir()) if directory.is_dir() else []
    is_run_directory = (directory / "out.log").exists()
    if is_run_directory and all(_STARTUP_FILE.fullmatch(entry.name) for entry in entries):
        for entry in entries:
            if entry.is_dir():
                shutil.rmtree(entry, ignore_errors=True)
            else:
                entry.unlink(missing_ok=True)
