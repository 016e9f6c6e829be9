"""The enhanced UD graph of a tree."""

import pytest
from hypothesis import given, settings

import xparse
from tests.helpers import FIXTURES, run_module
from tests.test_events import TREE_CASES, generate_trees
from tests.treebanks import build_annotated_tree, set_deps
from xparse import InputError
from xparse.analysis.enhanced import add_enhanced_graph
from xparse.formats.annotations import list_ranked_parses

TEXT = "陈志强和学生们在图书馆借阅、复印了他写的小说，并决定把书寄给老师。"


def format_deps(text, **options):
    tree = add_enhanced_graph(build_annotated_tree(text), **options)
    return " ".join(record["deps"] for record in tree.to_records())


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("control", "2:nsubj|3:nsubj:xsubj 0:root 2:xcomp 3:obj"),
        ("pivot as an object", "2:nsubj 0:root 2:obj|4:nsubj:xsubj 2:xcomp 4:obj"),
        ("passive conjuncts", "3:nsubj:pass|5:nsubj:pass 3:aux:pass 0:root 5:cc 3:conj"),
        ("prohibition over conjuncts", "3:nsubj|5:nsubj 3:aux 0:root 5:punct 3:conj 3:obj|5:obj"),
        ("relative clause on the subject", "4:acl:relcl 1:obj 1:mark:rel 0:root|1:nsubj"),
        ("relative clause on the object", "2:nsubj 5:acl:relcl 2:mark:rel 5:amod 0:root|2:obj"),
    ],
)
def test_shared_arguments_are_added(case, expected):
    assert format_deps(TREE_CASES[case][0]) == expected


def test_conjunct_inherits_the_basic_and_the_added_arcs_of_the_first():
    text = "猫/NOUN/4/nsubj 和/CCONJ/3/cc 狗/NOUN/1/conj 开始/VERB/0/root 叫/VERB/4/xcomp"
    assert format_deps(text).split()[2] == "1:conj|4:nsubj|5:nsubj:xsubj"


def test_case_markers_are_adpositions_and_conjunctions_but_not_prefixes_or_symbols():
    text = (
        "在/ADP/3/case 小/PART/3/case 船/NOUN/9/obl 和/CCONJ/5/cc 桥/NOUN/3/conj &/CCONJ/7/cc "
        "岸/NOUN/3/conj 上/ADP/3/case 钓鱼/VERB/0/root"
    )
    deps = format_deps(text, case_markers=True).split()
    assert deps[2:7:2] == ["9:obl:在_上", "3:conj:和|9:obl:在_上", "3:conj|9:obl:在_上"]
    assert format_deps(text).split()[2] == "9:obl"


@settings(max_examples=200)
@given(generate_trees())
def test_graph_of_any_tree_has_the_tree_and_sorted_unique_arcs_without_loops(tree):
    source = str(tree)
    graph = add_enhanced_graph(tree).enhanced_graph
    assert str(tree) == source
    assert set(tree.iterate_arcs()) <= set(graph.iterate_arcs())
    for word in graph:
        assert list(word.arcs) == sorted(set(word.arcs))
        assert all(
            head != word.id and (head == 0) == (label == "root") for head, label in word.arcs
        )


def test_json_has_enhanced_arcs_only_if_deps_has_a_graph():
    tree = build_annotated_tree(TREE_CASES["control"][0])
    assert tree.enhanced_graph is None and "enhanced_arcs" not in tree.to_json()
    arcs = add_enhanced_graph(tree).to_json()["enhanced_arcs"]
    assert {"dependent": 1, "head": 3, "label": "nsubj:xsubj"} in arcs
    assert "enhanced_arcs" not in set_deps(tree, "2:nsubj 0:root|x _ _").to_json()


def test_every_parse_method_takes_the_option(built_in):
    [parse] = built_in.parse_text(TEXT, enhanced=True)
    [[from_texts]] = built_in.parse_texts([TEXT], enhanced=True)
    [from_tokens] = built_in.parse([parse.forms], enhanced=True)
    [from_stream] = built_in.stream([parse.forms], case_markers=True)
    for tree in (parse, from_texts, from_tokens, from_stream):
        assert len(list(tree.enhanced_graph.iterate_arcs())) > len(tree)
    assert "conj:和" in str(from_stream) and "conj:和" not in str(from_tokens)


@pytest.mark.slow
def test_graph_model_rejects_the_option():
    parser = xparse.load(FIXTURES / "archives/format-1/graphs.tar.gz")
    with pytest.raises(InputError, match="derived from trees"):
        parser.parse([["猫"]], tags=[["NOUN"]], enhanced=True)


@pytest.mark.slow
@pytest.mark.parametrize(("case_markers", "level"), [(False, 5), (True, 3)])
def test_official_validator_accepts_merged_k_best_graphs(built_in, tmp_path, case_markers, level):
    options = {"whole_words": True, "k_best": 3, "enhanced": True, "case_markers": case_markers}
    [parse] = built_in.parse_text(TEXT, **options)
    path = tmp_path / "enhanced.conllu"
    path.write_text("".join(map(str, list_ranked_parses(parse))), "utf-8")
    result = run_module("udtools.cli", "--lang", "zh", "--level", level, path)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
    assert all(tree.enhanced_graph for tree in parse.alternatives)
