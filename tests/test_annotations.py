"""A joint model's annotation heads: entities, XPOS, FEATS and lemmas."""

import itertools
import json

import numpy as np
import pytest
import torch
from allennlp.common.checks import ConfigurationError
from hypothesis import given
from hypothesis import strategies as st

import xparse
from tests.helpers import (
    DEV,
    FIXTURES,
    build_tensors,
    build_untrained_parser,
    get_model,
    load_config,
    load_config_with,
    parse_conll_text,
    train_archive,
)
from xparse.decoding.entities import decode_entity_tags
from xparse.export import export_archive
from xparse.features.word_annotations import apply_lemma_rule, build_lemma_rule
from xparse.formats.entities import iterate_entity_spans, set_entity_tag
from xparse.network.joint import project_word_labels
from xparse.training.datasets import complete_annotation

TRAIN = FIXTURES / "trees.train.conllu"
TAGS = ["O", "B-PER", "I-PER", "I-LOC", "B-LOC"]


def annotate(path, entity_type="ACTOR"):
    """Return the sentences of `path` with annotations that are functions of forms and tags."""
    sentences = list(xparse.read_conll(path))
    for word in itertools.chain.from_iterable(sentences):
        word.xpos, word.lemma = word.upos.lower(), word.form.removesuffix("们") or word.form
        word.feats = "PronType=Prs" if word.upos == "PRON" else "_"
        word.misc = set_entity_tag(word.misc, f"B-{entity_type}" if word.upos == "PRON" else "O")
    return sentences


def write_sentences(path, sentences):
    path.write_text("".join(map(str, sentences)), encoding="utf-8")
    return path


def list_annotations(sentence):
    entities = [(entity.label, entity.text) for entity in sentence.entities]
    return [(word.lemma, word.xpos, word.feats) for word in sentence], entities


@pytest.fixture(scope="module")
def train_path(tmp_path_factory):
    return write_sentences(tmp_path_factory.mktemp("data") / "train.conllu", annotate(TRAIN))


@pytest.fixture(scope="module")
def archive(train_path, tmp_path_factory):
    config = load_config("text", {"train_data_path": str(train_path)})
    return train_archive(config, tmp_path_factory.mktemp("annotated"))


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-PER I-PER O B-LOC", [(0, 2, "PER"), (3, 4, "LOC")]),
        ("B-PER B-PER I-LOC I-LOC", [(0, 1, "PER"), (1, 2, "PER"), (2, 4, "LOC")]),
        ("O I-WORK-OF-ART I-WORK-OF-ART", [(1, 3, "WORK-OF-ART")]),
        ("O O", []),
    ],
)
def test_tags_are_read_as_spans(tags, expected):
    assert list(iterate_entity_spans(tags.split())) == expected


def test_entities_have_their_text_and_words():
    rows = [("New", "NE=B-LOC"), ("York", "SpaceAfter=No|NE=I-LOC"), ("!", "_")]
    lines = [f"{i}\t{form}\t_\t_\t_\t_\t_\t_\t_\t{misc}" for i, (form, misc) in enumerate(rows, 1)]
    [sentence] = parse_conll_text("\n".join(lines))
    assert sentence.entities == [("LOC", "New York", None, None, tuple(sentence.words[:2]))]
    assert sentence.to_json()["entities"] == [
        {"label": "LOC", "text": "New York", "start": None, "end": None, "words": [1, 2]}
    ]


def test_entity_decoding_agrees_with_exhaustive_enumeration():
    def is_well_formed(path):
        tags = ["O", *(TAGS[index] for index in path)]
        return all(tag[0] != "I" or last[2:] == tag[2:] for last, tag in itertools.pairwise(tags))

    generator = np.random.default_rng(0)
    scores, lengths = generator.normal(size=(40, 4, 5)), generator.integers(1, 5, 40)
    decoded = decode_entity_tags(scores, lengths, TAGS)
    for sentence_scores, length, actual in zip(scores, lengths, decoded, strict=True):
        paths = filter(is_well_formed, itertools.product(range(len(TAGS)), repeat=length))
        expected = max(paths, key=lambda path: sentence_scores[range(length), path].sum())
        assert tuple(actual[:length]) == expected


@given(st.text("ab没们", min_size=1, max_size=5), st.text("ab没们", min_size=1, max_size=5))
def test_lemma_rule_reproduces_its_lemma(form, lemma):
    assert apply_lemma_rule(form, build_lemma_rule(form, lemma)) == lemma


def test_lemma_rule_generalizes_to_other_forms_and_never_empties_one():
    rule = build_lemma_rule("他们", "他")
    assert [apply_lemma_rule(form, rule) for form in ("朋友們", "们")] == ["朋友", "们"]


def test_only_correctly_segmented_words_keep_their_labels():
    gold_starts = np.array([1, 0, 1, 1, 1, 1, 0], bool)  # two sentences: 2 + 1 + 1 and 1 + 2 units
    labels = np.arange(5)[:, None]
    actual = project_word_labels(labels, gold_starts, np.array([[2, 2, 0], [1, 1, 1]]))
    assert actual[..., 0].tolist() == [[0, -1, -1], [3, -1, -1]]


def test_loss_is_the_weighted_cross_entropy_of_the_annotated_sentences(train_path):
    parser = build_untrained_parser(load_config("text", {"train_data_path": str(train_path)}))
    model, plain, annotated = (
        get_model(parser).train(),
        list(xparse.read_conll(TRAIN)),
        annotate(TRAIN),
    )
    index = next(index for index, sentence in enumerate(annotated) if sentence.entities)
    model.given_tags = 1  # the parser gets the gold words

    def compute_loss(*sentences):
        torch.manual_seed(0)
        return model(**build_tensors(parser, sentences))["loss"].item()

    # An untrained head is uniform over its labels.
    label_counts = {name: len(head.weight) for name, head in model.annotation_heads.scorers.items()}
    weights = {"entities": 1, "xpos": 0.3, "feats": 0.3, "lemma": 0.3}
    word_loss = sum(weight * np.log(label_counts[name]) for name, weight in weights.items())
    fraction = len(plain[index]) / (len(plain[index]) + len(plain[-1]))
    actual = compute_loss(annotated[index], plain[-1]) - compute_loss(plain[index], plain[-1])
    assert actual == pytest.approx(word_loss * fraction, abs=1e-4)


def test_data_without_annotations_gives_no_heads():
    [parse] = build_untrained_parser(load_config("text")).parse([["小猫", "睡觉"]])
    assert not parse.has_entity_tags
    assert parse.get_tags("xpos") == ["_", "_"]


def test_unknown_annotation_is_rejected(tmp_path):
    config = load_config_with(tmp_path, "text", "annotations:: { ner: 1 }")
    with pytest.raises(ConfigurationError, match=r"annotations has the keys \['ner'\]"):
        build_untrained_parser(config)


@pytest.mark.slow
def test_trained_heads_reproduce_the_training_data_on_both_backends(archive, tmp_path):
    export_archive(archive, tmp_path / "exported.tar.gz")
    gold = annotate(TRAIN)
    for path in (archive, tmp_path / "exported.tar.gz"):
        parses = xparse.load(path).parse([sentence.forms for sentence in gold], k_best=2)
        pairs = zip(map(list_annotations, parses), map(list_annotations, gold), strict=True)
        assert sum(actual == expected for actual, expected in pairs) >= 0.8 * len(gold)
        assert list_annotations(parses[0].alternatives[0]) == list_annotations(parses[0])


@pytest.mark.slow
def test_features_appear_only_with_a_upos_tag_that_had_them_in_training(archive):
    forms = ["她", "喝", "茶", "。"]
    tags = [[tag, "VERB", "NOUN", "PUNCT"] for tag in ("PRON", "NOUN")]
    parses = xparse.load(archive).parse([forms] * 2, tags=tags)
    assert [parse[0].feats for parse in parses] == ["PronType=Prs", "_"]


@pytest.mark.slow
def test_input_keeps_its_annotations_and_is_not_modified(archive):
    sentence = annotate(DEV["trees"], "OTHER")[0]
    for word in sentence:
        word.lemma, word.xpos = "_", "mine"
    before = str(sentence)
    [parse] = xparse.load(archive).parse([sentence])
    assert [(word.xpos, word.misc) for word in parse] == [("mine", word.misc) for word in sentence]
    assert "_" not in parse.get_tags("lemma")
    assert str(sentence) == before


@pytest.mark.slow
def test_training_data_without_an_annotation_gets_the_models_own(archive):
    parser, trees = xparse.load(archive), list(xparse.read_conll(TRAIN))
    trees[0].words[0].xpos = "mine"
    completed = complete_annotation(parser, trees)
    assert all(tree.has_entity_tags for tree in completed)
    assert not any(tree.has_entity_tags for tree in trees)
    for column in ("xpos", "arcs"):
        assert [tree.get_tags(column) for tree in completed] == [
            tree.get_tags(column) for tree in trees
        ]


@pytest.mark.slow
def test_adapt_teaches_a_new_entity_type_to_a_model_without_entities(cli, tmp_path):
    train = write_sentences(tmp_path / "train.conllu", annotate(TRAIN, "SPEAKER"))
    dev = write_sentences(tmp_path / "dev.conllu", gold := annotate(DEV["trees"], "SPEAKER"))
    source, run = FIXTURES / "archives/export-1/joint.tar.gz", tmp_path / "run"
    assert cli("adapt", source, "--train", train, "--dev", dev, "-s", run)[0] == 0
    report = json.loads((run / "report.json").read_bytes())
    assert report["scores"]["source"]["Entities"] == 0
    assert report["scores"][report["kept"]]["Entities"] > 60
    parses = xparse.load(run / "model.tar.gz").parse(sentence.forms for sentence in gold)
    assert {entity.label for parse in parses for entity in parse.entities} == {"SPEAKER"}
