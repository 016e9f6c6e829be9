"""Paths, small models, and validity checks that share no code with xparse."""

import itertools
import subprocess
import sys
from pathlib import Path

import torch
from allennlp.commands.train import train_model
from allennlp.common import Params
from allennlp.data import Batch, DatasetReader, Vocabulary
from allennlp.models import Model

import xparse.plugin  # noqa: F401
from xparse.formats.conll import parse_conll
from xparse.formats.sentence import Arc, Layout, Sentence, Word
from xparse.plugin.components import build_components

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
INPUTS = FIXTURES / "inputs"
DEV = {"trees": FIXTURES / "trees.dev.conllu", "graphs": FIXTURES / "graphs.dev.conll"}


def load_config(name, overrides=None, **variables):
    return Params.from_file(FIXTURES / f"{name}.jsonnet", overrides or {}, ext_vars=variables)


def load_config_with(directory, name, settings):
    """Return the config `name`, a fixture or a path without suffix, with jsonnet `settings`."""
    path = directory / "config.jsonnet"
    path.write_text(f"(import '{FIXTURES / name}.jsonnet') {{ {settings} }}", encoding="utf-8")
    return Params.from_file(path)


def train_archive(params, directory, **options):
    train_model(params, directory, **options)
    return directory / "model.tar.gz"


def build_untrained_parser(params, *, scale=None):
    """Return the Parser of `params` with its initial weights, or random ones of std `scale`."""
    params = params.duplicate()
    reader = DatasetReader.from_params(params["dataset_reader"])
    instances = list(reader.read(params["train_data_path"]))
    vocab = Vocabulary.from_params(params["vocabulary"], instances=instances)
    model = Model.from_params(params["model"], vocab=vocab)
    if scale is not None:
        for parameter in model.parameters():
            torch.nn.init.normal_(parameter, std=scale)
    parser = build_components(model, reader).build_parser()
    parser.reader = reader  # for `build_tensors`
    return parser


def get_model(parser):
    return parser.backend.module


def build_tensors(parser, sentences):
    """Return the arguments of the model's `forward` for `sentences`, gold arcs included."""
    batch = Batch([parser.reader.text_to_instance(sentence, gold=True) for sentence in sentences])
    for instance in batch:
        parser.reader.apply_token_indexers(instance)
    batch.index_instances(get_model(parser).vocab)
    return batch.as_tensor_dict()


def encode_sentences(parser, sentences):
    lengths = torch.tensor(list(map(len, sentences)))
    return get_model(parser).encode(build_tensors(parser, sentences)["tokens"], lengths)


def run_module(module, *arguments, **options):
    """Run `module` with `arguments` in a new process, and return its CompletedProcess."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, timeout=300, check=False, **options)


def parse_conll_text(text, layout=Layout.TREE):
    return list(parse_conll(text.split("\n"), layout, "file"))


def build_tree(heads, labels=None, forms=None):
    labels = labels or ["dep" if head else "root" for head in heads]
    forms = forms or [f"w{number}" for number in range(1, len(heads) + 1)]
    rows = zip(forms, heads, labels, strict=True)
    return Sentence([Word(form, upos="NOUN", arcs=(Arc(*arc),)) for form, *arc in rows])


def build_graph(text, layout=Layout.SEMEVAL):
    """Return the graph of `text`: words such as `她=2:Agt,4:Agt`, separated by spaces."""
    words = []
    for form, _, arcs in (word.partition("=") for word in text.split()):
        pairs = (arc.split(":", 1) for arc in arcs.split(",") if arc)
        words.append(Word(form, arcs=tuple(Arc(int(head), label) for head, label in pairs)))
    return Sentence(words, layout)


def is_rooted_dag(heads_of_words):
    """Return whether every word has a head, one has the root, and there is no cycle."""
    remaining = dict(enumerate(map(set, heads_of_words), start=1))
    if not all(remaining.values()) or sum(0 in heads for heads in remaining.values()) != 1:
        return False
    visited = {0}
    while ready := [word for word, heads in remaining.items() if heads <= visited]:
        visited.update(ready)
        for word in ready:
            del remaining[word]
    return not remaining


def is_valid(parse):
    heads = [[arc.head for arc in word.arcs] for word in parse]
    has_allowed_head_counts = parse.layout is not Layout.TREE or all(
        len(word_heads) == 1 for word_heads in heads
    )
    return has_allowed_head_counts and is_rooted_dag(heads)


def enumerate_trees(word_count):
    candidates = itertools.product(range(word_count + 1), repeat=word_count)
    return [heads for heads in candidates if is_rooted_dag([head] for head in heads)]
