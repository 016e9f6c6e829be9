"""The spaCy component's entities, lemmas and morphology, from a hand-built parse."""

import pytest
import spacy

from tests.treebanks import build_annotated_tree
from xparse.spacy_component import _build_doc

TEXT = "Li  Na们去苏州"


@pytest.fixture
def parse():
    sentence = build_annotated_tree(
        "Li/PROPN/4/nsubj/NE=B-PER Na/PROPN/1/flat/NE=I-PER 们/PART/1/case/NE=O "
        "去/VERB/0/root/NE=O 苏州/PROPN/4/obj/NE=B-LOC"
    )
    for word in sentence:
        word.start = TEXT.index(word.form)
        word.end = word.start + len(word.form)
    return sentence


@pytest.fixture
def doc():
    return spacy.blank("zh").make_doc(TEXT)


def list_entities(doc):
    return [(span.text, span.label_) for span in doc.ents]


def test_entities_include_the_white_space_tokens_inside_them(doc, parse):
    parsed = _build_doc(doc, [parse])
    assert list_entities(parsed) == [("Li  Na", "PER"), ("苏州", "LOC")]
    assert [token.ent_iob_ for token in parsed] == list("BIIOOB")


def test_earlier_entity_has_priority_over_a_longer_predicted_one(doc, parse):
    doc.ents = [doc.char_span(4, 6, "ELEMENT", kb_id="Q658", alignment_mode="expand")]
    parsed = _build_doc(doc, [parse])
    assert list_entities(parsed) == [("Na", "ELEMENT"), ("苏州", "LOC")]
    assert parsed.ents[0].kb_id_ == "Q658"


def test_model_without_entities_leaves_them_unset(doc, parse):
    for word in parse:
        word.misc = "_"
    assert not _build_doc(doc, [parse]).has_annotation("ENT_IOB")


def test_xpos_features_and_lemma_are_set_unless_blank(doc, parse):
    word = parse.words[2]
    word.xpos, word.feats, word.lemma = "SFN", "Number=Plur", "們"
    suffix, verb = _build_doc(doc, [parse])[3:5]
    assert (suffix.tag_, suffix.morph.get("Number"), suffix.lemma_) == ("SFN", ["Plur"], "們")
    assert (verb.tag_, str(verb.morph), verb.lemma_) == ("VERB", "", "")
