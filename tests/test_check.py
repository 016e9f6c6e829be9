"""`xparse check`: sentence IDs, UD's constraints and entity tags."""

import itertools

import pytest

from tests.helpers import build_tree
from tests.treebanks import build_annotated_tree, write_treebank
from xparse.formats.ud_constraints import LabeledTree
from xparse.formats.ud_lint import find_constraint_errors
from xparse.formats.validation import UNIVERSAL_LABELS

TWO_SUBJECTS = "她/PRON/3/nsubj 他/PRON/3/nsubj 来/VERB/0/root"


@pytest.fixture
def list_problems(cli, tmp_path):
    """A function that checks sentences, and returns each problem as `line: message`."""

    def run_check(*sentences, options=()):
        path = write_treebank(tmp_path / "file", *sentences)
        status, output, _ = cli("check", path, *options)
        prefix = f"{path}:"
        lines = [line.removeprefix(prefix) for line in output.split("\n") if prefix in line]
        assert status == bool(lines)
        return lines

    return run_check


def test_duplicate_sentence_id_names_the_first_line(list_problems):
    sentences = [build_annotated_tree("来/VERB/0/root", key) for key in ("a", "b", "a", None, None)]
    assert list_problems(*sentences) == ["7: sent_id 'a' is already used on line 1"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TWO_SUBJECTS, "2: '他' (word 2) is a second subject of '来' (word 3)"),
        ("给/VERB/0/root 他/PRON/1/obj 书/NOUN/1/obj", "3: '书' (word 3) is a second object"),
        (
            "来/VERB/0/root 了/PART/1/aux",
            "2: '了' (word 2) has the label aux, which does not allow",
        ),
        ("来/VERB/0/root 。/PUNCT/1/dep", "2: '。' (word 2) has the tag PUNCT"),
        ("猫/NOUN/2/conj 狗/NOUN/0/root", "1: '猫' (word 1) has the label conj, so it must follow"),
        ("她/PRON/2/nsubj 会/AUX/3/aux 来/VERB/0/root", "1: '会' (word 2) has the label aux, so"),
        ("她/PRON/3/nsubj ，/PUNCT/4/punct 来/VERB/0/root 了/AUX/3/aux", "2: the arc from '了'"),
        (
            "她/PRON/4/nsubj 也/ADV/_/_ 他/PRON/4/nsubj 来/VERB/0/root",
            "3: '他' (word 3) is a second",
        ),
    ],
)
def test_constraint_violation_is_reported_once_at_its_word(text, expected, list_problems):
    [problem] = list_problems(build_annotated_tree(text))
    assert problem.startswith(expected)


def test_every_violation_that_decoding_repairs_has_a_message():
    violated_constraints = set()
    head_labels = ["root", "obj", "aux", "det", "fixed", "punct"]
    tags = ["PUNCT", "PROPN"]
    for label, head_label, tag in itertools.product(sorted(UNIVERSAL_LABELS), head_labels, tags):
        tree = build_annotated_tree(f"a/{tag}/2/{label} b/PROPN/0/{head_label}")
        violations = list(
            LabeledTree([2, 0], [label, head_label], [tag, "PROPN"]).iterate_violations()
        )
        assert len(list(find_constraint_errors(tree))) == len(violations)
        violated_constraints.update(violations)
    assert {"obl-of-predicate", "head-tag-of-fixed", "leaf-det"} <= violated_constraints


@pytest.mark.parametrize(
    ("text", "feats"),
    [
        ("of/ADP/3/advmod course/NOUN/1/fixed go/VERB/0/root", "ExtPos=ADV"),
        ("不/ADV/2/advmod 会/AUX/3/aux 来/VERB/0/root", "Polarity=Neg"),
        ("my/PRON/3/det friend/NOUN/1/appos book/NOUN/0/root", "Poss=Yes"),
    ],
)
def test_features_allow_the_exceptions_of_the_ud_validator(text, feats, list_problems):
    tree = build_annotated_tree(text)
    assert len(list_problems(tree)) == 1
    tree.words[0].feats = feats
    assert not list_problems(tree)


def test_partial_tree_is_not_checked_for_projectivity(list_problems):
    assert not list_problems(build_annotated_tree("来/VERB/0/root 吧/PART/_/_ 。/PUNCT/1/punct"))


def test_constraints_apply_only_to_ud_version_2_unless_overridden(list_problems, cli):
    tree = build_annotated_tree(TWO_SUBJECTS)
    assert not list_problems(tree, options=["--no-ud"])
    assert not list_problems(tree, options=["--graphs"])
    for labels in (["HED", "SBV", "VOB"], ["root", "dobj", "neg"]):
        other_scheme = build_tree([0, 1, 1], labels)
        assert not list_problems(tree, other_scheme)
        assert len(list_problems(tree, other_scheme, options=["--ud"])) == 1
    assert "cannot be used with --graphs" in cli("check", "file", "--ud", "--graphs")[2]


def test_cycle_is_reported_without_constraint_checks(list_problems):
    tree = build_annotated_tree("a/PUNCT/3/punct b/X/0/root c/PUNCT/1/punct")
    assert list_problems(tree) == ["1: words 1, 3 form a cycle"]


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ("NE=B-药品 NE=I-药品|A=1 NE=B-WORK-OF-ART", None),
        ("_ NE=B-PER NER=x", None),
        ("NE=O NE=I-PER NE=I-PER", "2: NE=I-PER must follow NE=B-PER"),
        ("NE=B-LOC NE=I-PER NE=O", "2: NE=I-PER must follow NE=B-PER"),
        ("NE=B-PER _ NE=I-PER", "3: NE=I-PER must follow"),
        ("NE=PER NE=O NE=O", "1: expected NE=O, NE=B-TYPE or NE=I-TYPE, found 'NE=PER'"),
        ("NE=O NE=B- NE=O", "2: expected NE=O"),
        ("NE=O NE=S-PER NE=O", "2: expected NE=O"),
        ("NE=O NE=O ne=B-PER", "3: expected NE=O"),
        ("NE=O|NE=B-PER NE=O NE=O", "1: a word has one NE tag, but this one has 2"),
    ],
)
def test_malformed_entity_tags_are_reported(items, expected, list_problems):
    tree = build_tree([0, 1, 1])
    for word, misc in zip(tree, items.split(), strict=True):
        word.misc = misc
    problems = list_problems(tree)
    assert [problem[: len(expected or "")] for problem in problems] == [expected] * bool(expected)
