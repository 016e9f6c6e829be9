"""AllenNLP training configs for adapting an archive and for training a student."""

import json
import math
import tempfile
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from allennlp.common import Params
from allennlp.common.checks import ConfigurationError
from allennlp.common.params import evaluate_snippet, remove_keys_from_params
from allennlp.data import DatasetReader, Vocabulary
from allennlp.models import Model

from xparse.builtin import CONFIGS
from xparse.errors import InputError
from xparse.features.word_annotations import ENTITIES
from xparse.formats.sentence import Layout, Sentence
from xparse.pipeline.parser import Parser
from xparse.training.datasets import CorpusSize, TrainingData
from xparse.training.trainer import build_seed_config, get_cuda_index, suppress_output

# The default epoch count processes about this many words or characters, within these ranges.
_ADAPTATION_WORD_BUDGET, _ADAPTATION_EPOCH_RANGE = 600_000, (5, 20)
_STUDENT_CHARACTER_BUDGET, _STUDENT_EPOCH_RANGE = 40_000_000, (2, 20)
# Learning rate multipliers for a pretrained encoder's weights and for its adapters.
_LEARNING_RATE_FACTORS = {r"\.transformer(_model)?\.(?!.*\.adapter_)": 1 / 60, r"\.adapter_": 1 / 6}
_INHERITED_VOCABULARY_KEYS = ("min_count", "non_padded_namespaces", "padding_token", "oov_token")
_MAX_SENTENCES_IN_MEMORY = 20_000
# A student's vocabulary comes from a prefix of the shuffled data, to bound its time and memory.
_MAX_VOCABULARY_SENTENCES = 120_000
_READER_TYPES = {
    Layout.TREE: "conllu_trees",
    Layout.SEMEVAL: "semeval2016_graphs",
    Layout.DEPS: "conllu_graphs",
}


@dataclass(frozen=True)
class AdaptationOptions:
    """The training options of `xparse adapt`. By default, `epochs` depends on the corpus size."""

    new_scorer: bool = False
    learning_rate: float = 3e-3
    epochs: int | None = None
    seed: int = 1


@dataclass(frozen=True)
class StudentOptions:
    """The training options of `xparse distill`. By default, `epochs` depends on the corpus size.

    `config` is a joint model's config; the default is the shipped one for the teacher's layout.
    """

    config: Path | None = None
    epochs: int | None = None
    seed: int = 1


def build_adaptation_config(
    source_params: Params,
    options: AdaptationOptions,
    training_data: TrainingData,
    *,
    source_archive: Path,
    vocabulary_directory: Path,
    device: str,
) -> dict[str, Any]:
    """Return a config that fine-tunes `source_archive` on `training_data`, on `device`.

    It has the reader and model of `source_params`, the training settings of `options`, and extends
    the vocabulary in `vocabulary_directory`. It has no validation data, because selecting the best
    of many epochs on a small dev set partly selects noise.
    """
    source_params = source_params.duplicate()
    remove_keys_from_params(source_params["model"])
    source_config = source_params.as_dict(quiet=True)
    reader = source_config["dataset_reader"]
    reader = {"type": reader} if isinstance(reader, str) else reader
    reader = reader | {"encoding": "utf-8", "max_instances": None}
    initializer = {
        "type": "from_archive",
        "archive_file": str(source_archive),
        "keep_scorer": not options.new_scorer,
    }
    model = source_config["model"] | {"initializer": {"regexes": [[".*", initializer]]}}
    if model["type"] == "joint":  # it gets an entity head as soon as its data has entities
        model["annotations"] = {ENTITIES: 1} | (model.get("annotations") or {})
    source_vocabulary = source_config.get("vocabulary") or {}
    vocabulary = {
        key: value for key, value in source_vocabulary.items() if key in _INHERITED_VOCABULARY_KEYS
    }
    config = {
        "type": "concise",
        "dataset_reader": reader,
        "validation_dataset_reader": reader | {"distribute": False},
        "train_data_path": training_data.data_path,
        "datasets_for_vocab_creation": ["train"],
        "vocabulary": vocabulary | {"type": "extend", "directory": str(vocabulary_directory)},
        "model": model,
        "data_loader": _build_loader_config(training_data.size, bool(reader.get("from_text"))),
        "trainer": {
            "optimizer": {
                "type": "fused_adam",
                "lr": options.learning_rate,
                "betas": [0.9, 0.95],
                "parameter_groups": [
                    [[pattern], {"lr": options.learning_rate * factor}]
                    for pattern, factor in _LEARNING_RATE_FACTORS.items()
                ],
            },
            "learning_rate_scheduler": {"type": "linear_decay", "warmup_steps": 10},
            "grad_norm": 5,
            "no_grad": source_config["trainer"].get("no_grad"),
            "callbacks": ["tune_process"],
            "checkpointer": {"type": "per_node", "keep_most_recent_by_count": 1},
        },
    }
    return _add_run_settings(
        config,
        options,
        device=device,
        graphs=reader["type"].endswith("_graphs"),
        budget_epochs=_ADAPTATION_WORD_BUDGET // training_data.size.word_count,
        epoch_range=_ADAPTATION_EPOCH_RANGE,
    )


def build_student_config(
    options: StudentOptions,
    teacher: Parser,
    character_count: int,
    worker_count: int = 0,
    device: str = "cpu",
) -> dict[str, Any]:
    """Return the config, without data paths, of a student of `teacher` with `options`.

    It trains on `character_count` characters on `device`, with `worker_count` data loader workers.
    """
    parses_trees = teacher.layout is Layout.TREE
    default_name = "text_to_trees.jsonnet" if parses_trees else "text_to_graphs.jsonnet"
    base_path = options.config or CONFIGS / default_name
    tagger = teacher.word_encoder.tagger
    column = tagger.column if tagger else teacher.scoring_options.tags
    snippet = f"""
        (import {json.dumps(str(base_path.resolve()))})
        + (import {json.dumps(str(CONFIGS / "student.libsonnet"))})
        + {{ reader:: '{_READER_TYPES[teacher.layout]}', column:: '{column}' }}
        + {{ characters:: {character_count}, workers:: {worker_count} }}
    """
    try:
        config = json.loads(evaluate_snippet("student", snippet))
    except RuntimeError as error:
        raise InputError(str(error).splitlines()[0], str(base_path)) from None
    if (model_type := config["model"]["type"]) != "joint":
        message = f"the student's model type must be 'joint'; got {model_type!r}"
        raise InputError(message, str(base_path))
    config["trainer"]["validation_metric"] = "+LAS" if parses_trees else "+LF"
    return _add_run_settings(
        config,
        options,
        device=device,
        graphs=not parses_trees,
        budget_epochs=_STUDENT_CHARACTER_BUDGET // character_count,
        epoch_range=_STUDENT_EPOCH_RANGE,
    )


def validate_student_config(
    options: StudentOptions, teacher: Parser, sentences: list[Sentence]
) -> None:
    """Raise InputError if the student of `teacher` cannot be built from `options.config`.

    This reports a config error before hours of labelling. `sentences` provide the vocabulary.
    """
    if options.config is None:
        return
    config = build_student_config(options, teacher, character_count=1)
    with tempfile.TemporaryDirectory() as temporary_directory, suppress_output():
        path = Path(temporary_directory, "sample")
        path.write_text("".join(map(str, sentences)), encoding="utf-8")
        try:
            Model.from_params(Params(config["model"]), vocab=_build_vocabulary(config, str(path)))
        except ConfigurationError as error:
            raise InputError(" ".join(str(error).split()), str(options.config)) from None


def save_vocabulary(config: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Save the training vocabulary of `config` in `directory`; return a config that loads it."""
    _build_vocabulary(config, config["train_data_path"]).save_to_files(str(directory))
    vocabulary = {"type": "from_files", "directory": str(directory)}
    return config | {"vocabulary": vocabulary, "datasets_for_vocab_creation": []}


def _add_run_settings(
    config: dict[str, Any],
    options: AdaptationOptions | StudentOptions,
    *,
    device: str,
    graphs: bool,
    budget_epochs: int,
    epoch_range: tuple[int, int],
) -> dict[str, Any]:
    """Return `config` with the seeds, epoch count, `device` and, for `graphs`, reader settings.

    The epoch count is `options.epochs`, or else `budget_epochs` clamped to `epoch_range`.
    """
    config = config | build_seed_config(options.seed)
    min_epochs, max_epochs = epoch_range
    config["trainer"] = config["trainer"] | {
        "num_epochs": options.epochs or min(max(budget_epochs, min_epochs), max_epochs),
        "cuda_device": get_cuda_index(device),
    }
    if graphs:
        # The user's files have been validated, and a teacher's graphs may all be trees.
        for key in ("dataset_reader", "validation_dataset_reader"):
            config[key] = config[key] | {"allow_trees": True}
    return config


def _build_loader_config(size: CorpusSize, reads_characters: bool) -> dict[str, Any]:
    batch_budget = min(max(size.word_count // 32, 200), 1000)
    loader: dict[str, Any] = {"batch_sampler": {"type": "word_budget", "max_words": batch_budget}}
    if size.sentence_count > _MAX_SENTENCES_IN_MEMORY:
        token_count = size.character_count if reads_characters else size.word_count
        loader["max_instances_in_memory"] = _MAX_SENTENCES_IN_MEMORY
        loader["batches_per_epoch"] = math.ceil(token_count / batch_budget)
    return loader


def _build_vocabulary(config: dict[str, Any], data_path: str) -> Vocabulary:
    params = Params(config).duplicate()
    instances = DatasetReader.from_params(params["dataset_reader"]).read(data_path)
    sample = islice(instances, _MAX_VOCABULARY_SENTENCES)
    return Vocabulary.from_params(params["vocabulary"], instances=sample)
