"""UD's constraints: their definitions, the repair of a tree, and which models apply them."""

import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xparse
from tests.helpers import (
    DEV,
    FIXTURES,
    build_untrained_parser,
    enumerate_trees,
    is_rooted_dag,
    load_config,
    run_module,
)
from xparse import Arc, Sentence, Word
from xparse.decoding.repair import TagScores, TreeScores, repair_tree
from xparse.decoding.spanning_tree import find_maximum_spanning_tree
from xparse.formats.ud_constraints import LabeledTree

LABELS = (
    "advmod appos aux case cc clf conj cop csubj det fixed mark nmod nsubj nummod obj obl punct"
)
LABELS = [*LABELS.split(), "nsubj:outer", "parataxis"]
TAGS = ["ADJ", "ADP", "ADV", "AUX", "DET", "NOUN", "NUM", "PRON", "PROPN", "PUNCT", "VERB"]
TEXT = """\
这次会议的时间地点都还没定，据说（也只是据说）可能在下个月。
那种方案他觉得成本太高、风险也大，所以“暂时”不考虑了！
老师把这本书这支笔都送给了他，他高兴得跳了起来……
张三李四王五都说：这家店东西味道不错，服务态度也好。
"""


def to_sentence(tree):
    rows = zip(tree.heads[1:], tree.labels[1:], tree.tags[1:], strict=True)
    return Sentence([Word("字", upos=tag, arcs=(Arc(head, label),)) for head, label, tag in rows])


def list_violations(parse):
    heads, labels = zip(*(word.arcs[0] for word in parse), strict=True)
    return list(LabeledTree(heads, labels, parse.get_tags("upos")).iterate_violations())


def find_rejected_indices(sentences, directory):
    """Return the indices of the `sentences` in which UD's validator finds a syntax error."""
    path = directory / "trees.conllu"
    blocks = (f"# sent_id = {index}\n{sentence}" for index, sentence in enumerate(sentences))
    path.write_text("".join(blocks), encoding="utf-8")
    result = run_module("udtools.cli", "--lang", "ud", "--level", 3, "--max-err", 0, path)
    report = (result.stdout + result.stderr).decode()
    return set(map(int, re.findall(r"Sent (\d+)[^\n]*\[L3 SYNTAX", report)))


@pytest.mark.slow
def test_constraints_agree_with_the_official_validator(tmp_path):
    trees, shapes = [], enumerate_trees(5)
    for heads in shapes:  # every position of one punctuation mark in every tree
        for index in (index for index, head in enumerate(heads) if head):
            labels = ["dep" if head else "root" for head in heads]
            tags = ["NOUN"] * len(heads)
            labels[index], tags[index] = "punct", "PUNCT"
            trees.append(LabeledTree(heads, labels, tags))
    for heads in random.choices(enumerate_trees(3), k=3000):
        labels = [random.choice(LABELS) if head else "root" for head in heads]
        trees.append(LabeledTree(heads, labels, random.choices(TAGS, k=len(heads))))
    violating = {index for index, tree in enumerate(trees) if any(tree.iterate_violations())}
    assert 1000 < len(violating) < len(trees) - 1000
    assert violating == find_rejected_indices(map(to_sentence, trees), tmp_path)


@given(word_count=st.integers(1, 25), seed=st.integers(0, 1000), has_fixed_tags=st.booleans())
def test_repair_of_a_tree_with_random_scores_obeys_every_constraint(
    word_count, seed, has_fixed_tags
):
    generator = np.random.default_rng(seed)
    head_scores = generator.normal(size=(word_count + 1, word_count + 1))
    label_scores, tag_scores = (
        generator.normal(size=(word_count, len(names))) for names in (LABELS, TAGS)
    )
    heads = find_maximum_spanning_tree(head_scores)[1:].tolist()
    labels = [
        LABELS[index] if head else "root"
        for head, index in zip(heads, label_scores.argmax(1), strict=True)
    ]
    tree = LabeledTree(heads, labels, [TAGS[index] for index in tag_scores.argmax(1)])
    free_tags = None if has_fixed_tags else TagScores(TAGS, tag_scores)
    scores = TreeScores(head_scores[1:], label_scores, LABELS, free_tags)
    repair_tree(tree, scores, ())
    assert list(tree.iterate_violations()) == []
    assert is_rooted_dag([head] for head in tree.heads[1:])


@pytest.mark.parametrize(
    ("disabled", "expected_labels"),
    [((), ["obl", "nsubj", "root"]), (["one-subject"], ["nsubj", "nsubj", "root"])],
)
def test_repair_makes_the_cheapest_change_for_an_enabled_constraint(disabled, expected_labels):
    tree = LabeledTree([3, 3, 0], ["nsubj", "nsubj", "root"], ["NOUN", "NOUN", "VERB"])
    head_scores = np.log([[0.01, 0.01, 0.01, 0.97], [0.01, 0.01, 0.01, 0.97], [0.97, *[0.01] * 3]])
    label_scores = np.log([[0.6, 0.4], [0.9, 0.1], [0.5, 0.5]])
    repair_tree(tree, TreeScores(head_scores, label_scores, ["nsubj", "obl"], None), disabled)
    assert tree.labels[1:] == expected_labels
    assert tree.heads[1:] == [3, 3, 0]


def test_repair_keeps_the_most_probable_of_three_subjects():
    tree = LabeledTree([4, 4, 4, 0], [*["nsubj"] * 3, "root"], [*["NOUN"] * 3, "VERB"])
    head_scores = np.log([[0.01, 0.01, 0.01, 0.01, 0.96]] * 4)
    label_scores = np.log([[0.9, 0.1], [0.6, 0.4], [0.7, 0.3], [0.5, 0.5]])
    repair_tree(tree, TreeScores(head_scores, label_scores, ["nsubj", "obl"], None), ())
    assert tree.labels[1:] == ["nsubj", "obl", "obl", "root"]


def test_builtin_repairs_the_trees_that_violate_a_constraint(built_in):
    unconstrained = xparse.load()
    unconstrained.decoder.labels.disabled_constraints = None
    pairs = list(zip(built_in.parse_text(TEXT), unconstrained.parse_text(TEXT), strict=True))
    assert any(list_violations(original) for _, original in pairs)
    for parse, original in pairs:
        assert list_violations(parse) == []
        assert (parse != original) == bool(list_violations(original))


@pytest.mark.parametrize("option", ["merge_affixes", "whole_words"])
def test_merged_words_obey_the_constraints(built_in, option):
    assert not any(map(list_violations, built_in.parse_text(TEXT, **{option: True})))


def test_repair_keeps_the_input_tags(built_in):
    tokens, tags = ["他", "已经", "走", "了", "。"], ["PRON", "NOUN", "VERB", "VERB", "_"]
    [parse] = built_in.parse([tokens], tags=[tags])
    assert parse.get_tags("upos") == [*tags[:-1], "PUNCT"]
    assert list_violations(parse) == []


def test_training_disables_only_the_constraints_that_its_data_violates(tmp_path):
    sentences = list(xparse.read_conll(DEV["trees"]))[1:]
    rows = [(3, "nsubj", "NOUN"), (3, "nsubj", "NOUN"), (0, "root", "VERB")]
    sentences.append(to_sentence(LabeledTree(*zip(*rows, strict=True))))
    (path := tmp_path / "train.conllu").write_text("".join(map(str, sentences)), encoding="utf-8")
    parser = build_untrained_parser(load_config("text", {"train_data_path": str(path)}), scale=1)
    assert set(parser.decoder.labels.disabled_constraints) == {"checked", "one-subject"}
    violations = {name for parse in parser.parse_text(TEXT) for name in list_violations(parse)}
    assert violations <= {"one-subject"}


def test_an_archive_without_a_record_of_constraints_applies_none():
    parser = xparse.load(FIXTURES / "archives" / "export-1" / "joint.tar.gz")
    assert any(map(list_violations, parser.parse_text(TEXT)))
