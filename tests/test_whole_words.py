"""`--whole-words`: merging names, listed words and affixes along the tree."""

import pytest
import spacy

from tests.helpers import is_valid
from xparse import Arc, Sentence, Word
from xparse.analysis.whole_words import merge_whole_words
from xparse.formats.entities import set_entity_tag


def build_parse(text):
    """Return a tree from rows such as `美/PROPN/2/nmod`. A form may end in `_` for a space."""
    rows = (row.split("/") for row in text.split())
    return Sentence(
        [
            Word(
                form.rstrip("_"),
                upos=tag,
                arcs=(Arc(int(head), label),),
                misc="_" if form.endswith("_") else "SpaceAfter=No",
            )
            for form, tag, head, label in rows
        ]
    )


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (
            "林/PROPN/3/nsubj 小满/PROPN/1/flat:name 笑/VERB/0/root",
            "林小满/PROPN/2/nsubj 笑/VERB/0/root",
        ),
        (
            "换/VERB/0/root 三/NUM/4/nummod 歐/PROPN/4/nmod 元/NOUN/1/obj",
            "换/VERB/0/root 三/NUM/3/nummod 歐元/NOUN/1/obj",
        ),
        (
            "他/PRON/2/nsubj 来/VERB/0/root 自/VERB/2/mark 体育/NOUN/5/compound 馆/PART/2/obj",
            "他/PRON/2/nsubj 来自/VERB/0/root 体育馆/NOUN/2/obj",
        ),
        (
            "林/PROPN/3/nmod 小满/PROPN/3/nmod 经理/NOUN/0/root",
            "林小满/PROPN/2/nmod 经理/NOUN/0/root",
        ),
        ("画/VERB/0/root 蛇/NOUN/1/obj 添/VERB/1/conj 足/NOUN/3/obj", "画蛇添足/VERB/0/root"),
    ],
)
def test_parts_merge_into_a_word_with_the_head_parts_arc(parts, expected):
    assert merge_whole_words(build_parse(parts)) == build_parse(expected)


@pytest.mark.parametrize(
    "parts",
    [
        "这/DET/2/det 个/NOUN/0/root",  # a listed phrase
        "欧/PROPN/3/nsubj 元/NOUN/3/obl 涨/VERB/0/root",  # no arc between the parts
        "它/PRON/2/nmod 欧/PROPN/3/nmod 元/NOUN/0/root",  # 欧 has a dependent
        "欧_/PROPN/2/nmod 元/NOUN/0/root",
        "经济/NOUN/2/nmod 增长/NOUN/0/root",
        "新/PART/2/case 雨伞/NOUN/0/root",
        "A/PROPN/0/root 林/PROPN/1/flat:name",
    ],
)
def test_other_words_stay_separate(parts):
    assert merge_whole_words(build_parse(parts)) == build_parse(parts)


def test_every_interface_merges_whole_words_with_their_offsets(built_in, cli, tmp_path):
    text = "陈志强在体育馆花了五欧元。"
    expected = ["陈志强", "在", "体育馆", "花", "了", "五", "欧元", "。"]
    [parse] = built_in.parse_text(text, whole_words=True, k_best=2)
    assert parse.forms == expected
    assert [text[word.start : word.end] for word in parse] == expected
    assert all(map(is_valid, (parse, *parse.alternatives)))
    assert built_in.parse_text(text)[0].forms != expected

    (tmp_path / "text").write_text(text, encoding="utf-8")
    [[best]] = built_in.parse_texts([text], whole_words=True)
    assert cli("parse", "--text", tmp_path / "text", "--whole-words") == (0, str(best), "")
    nlp = spacy.blank("zh")
    nlp.add_pipe("xparse", config={"whole_words": True})
    assert [token.text for token in nlp(text)] == expected


def add_entity_tags(parse, tags):
    for word, tag in zip(parse, tags.split(), strict=True):
        word.misc = set_entity_tag(word.misc, tag)
    return parse


@pytest.mark.parametrize(
    ("parts", "tags", "forms", "entities"),
    [
        # The tree does not connect the parts of the name, and the second has a dependent.
        (
            "林/NOUN/4/obl 满/PROPN/4/nsubj ，/PUNCT/2/punct 笑/VERB/0/root",
            "B-PER I-PER O O",
            "林满 ， 笑",
            [("PER", "林满")],
        ),
        ("欧/PROPN/2/nmod 元/NOUN/0/root", "B-LOC O", "欧元", []),
        (
            "青川/PROPN/3/nmod 体育/NOUN/3/compound 馆/PART/0/root",
            "B-LOC I-LOC O",
            "青川 体育馆",
            [("LOC", "青川体育馆")],
        ),
    ],
)
def test_entities_consist_of_the_merged_words(parts, tags, forms, entities):
    merged = merge_whole_words(add_entity_tags(build_parse(parts), tags))
    assert merged.forms == forms.split()
    assert [(entity.label, entity.text) for entity in merged.entities] == entities
    assert is_valid(merged)
    assert all(word.misc.endswith("|SpaceAfter=No") for word in merged)


def test_merged_word_has_its_own_lemma_and_xpos():
    parse = build_parse("运动/VERB/2/compound 员/PART/3/compound 们/PART/0/root")
    for word, xpos in zip(parse, ("VV", "SFN", "SFN"), strict=True):
        word.lemma, word.xpos = word.form, xpos
    [word] = merge_whole_words(parse)
    assert (word.form, word.lemma, word.upos, word.xpos) == ("运动员们", "运动员", "NOUN", "NN")


def test_given_token_with_a_suffix_is_a_noun(built_in):
    [parse] = built_in.parse([["志愿者", "找到", "了", "管理员", "。"]])
    assert [(word.upos, word.label) for word in (parse[0], parse[3])] == [
        ("NOUN", "nsubj"),
        ("NOUN", "obj"),
    ]
