"""The convenience methods of a Sentence, and the package's top-level names."""

import subprocess
import sys

import pytest

import xparse
from tests.helpers import build_graph, build_tree, parse_conll_text
from xparse import Sentence, Word


def test_indexing_is_zero_based_like_a_list():
    tree = build_tree([2, 0, 2], forms=["猫", "喝", "水"])
    assert (tree[0].form, tree[0].id, tree[-1].form) == ("猫", 1, "水")
    assert [word.form for word in tree[1:]] == ["喝", "水"]
    with pytest.raises(IndexError):
        tree[3]


def test_root_is_the_word_with_head_zero():
    assert build_tree([2, 0, 2]).root.id == 2
    assert build_graph("她=2:Agt 来=1:rAgt,0:Root").root.form == "来"
    assert Sentence([Word("猫")]).root is None


def test_repr_is_short():
    assert repr(build_tree([2, 0], forms=["猫", "叫"])) == "<Sentence of 2 words: '猫 叫'>"
    assert len(repr(build_tree([0] + [1] * 999))) < 80


def test_records_are_flat_and_have_none_for_blank_columns():
    [tree] = parse_conll_text("# sent_id = a\n1\t好\t_\tADJ\tJJ\t_\t0\troot\t0:root\t_")
    expected = {"sent_id": "a", "id": 1, "form": "好", "upos": "ADJ", "xpos": "JJ", "head": 0}
    expected |= {"label": "root", "deps": "0:root"}
    expected |= dict.fromkeys(["lemma", "feats", "misc", "start", "end", "confidence"])
    assert tree.to_records() == [expected]


def test_records_of_a_graph_have_all_arcs_in_deps():
    record = build_graph("她=2:Agt,3:Agt 来=0:Root 看=2:ePurp").to_records()[0]
    assert (record["head"], record["label"], record["deps"]) == (2, "Agt", "2:Agt|3:Agt")


def test_sentence_ids_are_unique_across_texts():
    parser = xparse.load()
    documents = parser.parse_texts(["雨停了。我们走吧！", "", "好。"])
    ids = [[sentence.get_comment("sent_id") for sentence in document] for document in documents]
    assert ids == [["1", "2"], [], ["3"]]
    assert isinstance(parser, xparse.Parser)


@pytest.mark.slow
def test_parser_is_imported_on_first_access():
    script = """
import sys, xparse
assert "numpy" not in sys.modules and not hasattr(xparse, "Parsers")
assert xparse.Parser is sys.modules["xparse.pipeline.parser"].Parser
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_notebook_displays_the_diagram_with_escaped_text():
    html = build_tree([2, 0], forms=["<b>", "叫"])._repr_html_()
    assert "<svg" in html and "&lt;b&gt;" in html and "<b>" not in html


def test_notebook_falls_back_to_repr_if_a_head_is_out_of_range():
    assert build_tree([5, 0])._repr_html_() is None
