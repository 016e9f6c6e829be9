"""The export format: every name that `export/` stores, and the reading and writing of `model.json`.

Saved archives contain the strings in this module, so they never change. The Python names may.
"""

import json
import re
from collections.abc import Mapping
from itertools import count
from typing import Any, NamedTuple

from xparse.archives.files import EXPORT, VOCABULARY, ArchivePath
from xparse.errors import InputError
from xparse.features.feature_set import CharacterLookup, FeatureSet, Lookup, WordLookup
from xparse.features.lexicon import LexiconMatches
from xparse.features.vocabulary import Vocabulary
from xparse.features.wordpieces import Wordpieces
from xparse.formats.sentence import Layout
from xparse.pipeline.backend import Backend, BatchRunner, Step
from xparse.pipeline.components import ModelComponents
from xparse.pipeline.graphs import GraphDecoder
from xparse.pipeline.results import LabelSet
from xparse.pipeline.trees import TreeDecoder
from xparse.scoring.counts import ScoringOptions

# Increment it when the graphs or `model.json` change in a way that an older xparse would misread.
# Version 2 added the lexicon feature and the annotation heads.
EXPORT_VERSION = 2
EXPORT_METADATA = f"{EXPORT}/model.json"
# By graph name, the names of the archive's weights that the graph reads.
GRAPH_WEIGHTS = f"{EXPORT}/weights.json"

# A step's graph is the file `export/NAME.onnx`.
GRAPH_NAMES = {
    Step.ENCODE_UNITS: "encode_units",
    Step.POOL_AND_ENCODE_WORDS: "encode_words",
    Step.EMBED_AND_ENCODE_WORDS: "encode",
    Step.SCORE_ANNOTATIONS: "annotate",
    Step.SCORE_HEADS: "choose_heads",
    Step.PREPARE_POINTER: "prepare_pointer",
    Step.SCORE_TRANSITIONS: "point",
    Step.SCORE_TREE_LABELS: "label_tree",
    Step.SCORE_EDGES: "score_edges",
    Step.SCORE_GRAPH_LABELS: "label_graph",
}
# By the key of a feature's array, the last part of the graph input `input:0:EMBEDDER:NAME`.
FEATURE_INPUT_NAMES = {
    "tokens": "tokens",
    "vector_rows": "vector_rows",
    "characters": "characters",
    "windows": "windows",
    "subword_indices": "places",
    "counts": "counts",
}
# By the attribute of `Tokens`, the stored value of a lookup's `column`.
_COLUMN_NAMES = {
    "forms": "forms",
    "upos": "upos",
    "xpos": "xpos",
    "bigrams": "bigrams",
    "categories": "categories",
}
_COLUMN_ATTRIBUTES = {name: attribute for attribute, name in _COLUMN_NAMES.items()}


class _Schema(NamedTuple):
    """The class of a stored object, and the JSON key of each of its fields."""

    component_class: type
    keys: Mapping[str, str]


_LOOKUP_KEYS = {"column": "column", "namespace": "namespace", "lowercase": "lowercase"}
_WORDPIECES = "Wordpieces"
# Both tables are keyed by the stored `kind`.
_FEATURE_SCHEMAS = {
    "Lookup": _Schema(Lookup, _LOOKUP_KEYS),
    "WordLookup": _Schema(WordLookup, _LOOKUP_KEYS),
    "Spelling": _Schema(
        CharacterLookup, {"namespace": "namespace", "max_characters": "max_characters"}
    ),
    "Lexicon": _Schema(LexiconMatches, {}),
    _WORDPIECES: _Schema(
        Wordpieces, {"namespace": "namespace", "max_pieces": "max_pieces", "lowercase": "lowercase"}
    ),
}
_DECODER_SCHEMAS = {
    "TreeDecoder": _Schema(
        TreeDecoder,
        {
            "beam_size": "beam_size",
            "head_selection_weight": "vote_weight",
            "temperature": "temperature",
            "spanning_tree": "spanning_tree",
        },
    ),
    "GraphDecoder": _Schema(GraphDecoder, {"threshold": "threshold", "acyclic": "acyclic"}),
}
_SCORING_SCHEMA = _Schema(
    ScoringOptions, {"punctuation": "punctuation", "subtypes": "subtypes", "tags": "tags"}
)


def serialize_components(components: ModelComponents) -> str:
    """Return the content of `model.json` for `components`."""
    feature_set, vocabulary = components.runner.features, components.runner.vocabulary
    decoder = components.decoder
    metadata = {
        "version": EXPORT_VERSION,
        "features": {
            name: _serialize_kind(feature, _FEATURE_SCHEMAS, f"the indexer {name!r}")
            for name, feature in feature_set.features.items()
        },
        "both_scripts": feature_set.both_scripts,
        "unknown": vocabulary.unknown,
        "padding": {
            namespace: next(iter(items)) if vocabulary.unknown in items else None
            for namespace, items in vocabulary.namespaces.items()
        },
        "decoder": decoder and _serialize_kind(decoder, _DECODER_SCHEMAS, "the decoder"),
        "layout": components.layout.value,
        "convention": _serialize_fields(components.scoring_options, _SCORING_SCHEMA),
        "unit_labels": components.unit_label_namespace,
        "annotations": list(components.annotations),
    }
    return json.dumps(metadata, indent=2)


class ExportedModel:
    """The `model.json` and the vocabulary of the archive at `root`."""

    def __init__(self, root: ArchivePath) -> None:
        self.root, self.metadata = root, json.loads((root / EXPORT_METADATA).read_bytes())
        if (version := self.metadata["version"]) > EXPORT_VERSION:
            raise InputError(
                f"the export has version {version}, but this xparse reads up to version "
                f"{EXPORT_VERSION}: upgrade xparse"
            )

    @property
    def is_small_joint_model(self) -> bool:
        """Whether it is a joint model without a pretrained encoder."""
        kinds = {feature["kind"] for feature in self.metadata["features"].values()}
        is_joint = bool(self.metadata["decoder"] and self.metadata["unit_labels"])
        return is_joint and _WORDPIECES not in kinds

    def build_components(self, backend: Backend) -> ModelComponents:
        """Return the model's components, with `backend` to run its graphs."""
        metadata = self.metadata
        namespaces = {
            namespace: _read_namespace(self.root, namespace, padding)
            for namespace, padding in metadata["padding"].items()
        }
        vocabulary = Vocabulary(namespaces, metadata["unknown"])
        features = {
            name: _deserialize(stored, _FEATURE_SCHEMAS[stored["kind"]])
            for name, stored in metadata["features"].items()
        }
        feature_set = FeatureSet(features, both_scripts=metadata["both_scripts"])
        decoder = None
        if stored := metadata["decoder"]:
            schema = _DECODER_SCHEMAS[stored["kind"]]
            decoder = _deserialize(stored, schema, labels=LabelSet(vocabulary))
        return ModelComponents(
            BatchRunner(backend, feature_set, vocabulary),
            decoder,
            Layout(metadata["layout"]),
            _deserialize(metadata["convention"], _SCORING_SCHEMA),
            metadata["unit_labels"],
            metadata.get("annotations", ()),
        )


def _serialize_kind(component: Any, schemas: Mapping[str, _Schema], name: str) -> dict[str, Any]:
    """Return the `kind` and the fields of `component`. Errors call it `name`."""
    for kind, schema in schemas.items():
        if type(component) is schema.component_class:
            return {"kind": kind} | _serialize_fields(component, schema)
    raise InputError(f"{name} runs only in AllenNLP")


def _serialize_fields(component: Any, schema: _Schema) -> dict[str, Any]:
    """Return the fields of `component` by their JSON keys in `schema`."""
    stored = {key: getattr(component, field) for field, key in schema.keys.items()}
    if "column" in stored:
        stored["column"] = _COLUMN_NAMES[stored["column"]]
    return stored


def _deserialize(stored: Mapping[str, Any], schema: _Schema, **extra_fields: Any) -> Any:
    """Return an instance of `schema`'s class with the `stored` fields and `extra_fields`."""
    if "column" in stored:
        stored = {**stored, "column": _COLUMN_ATTRIBUTES[stored["column"]]}
    fields = {field: stored[key] for field, key in schema.keys.items()}
    return schema.component_class(**fields, **extra_fields)


def _read_namespace(root: ArchivePath, namespace: str, padding: str | None) -> dict[str, int]:
    """Return the ids of `namespace` in the archive at `root`, as AllenNLP's Vocabulary reads them.

    The file omits the `padding` item, which has id 0 unless it is None.
    """
    if not re.fullmatch(r"\w[\w.-]*", namespace):
        raise InputError(f"the vocabulary has an invalid namespace name: {namespace!r}")
    text = (root / VOCABULARY / f"{namespace}.txt").read_bytes().decode()
    items = text.replace("\r\n", "\n").split("\n")[:-1]
    if "@@NEWLINE@@" in text:
        items = [item.replace("@@NEWLINE@@", "\n") for item in items]
    return dict(zip(items if padding is None else [padding, *items], count()))
