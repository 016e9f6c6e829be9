"""Reading, writing, converting and validating CoNLL data."""

import os
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import DEV, INPUTS, build_graph, build_tree, is_rooted_dag, parse_conll_text
from xparse import Arc, InputError, Layout, Sentence, Word, read_conll
from xparse.formats.conll import detect_graph_layout
from xparse.formats.conversion import convert_layout
from xparse.formats.sentence import MAX_WORDS
from xparse.formats.tokens import build_sentence, format_tokens, group_token_lines, parse_tokens
from xparse.formats.validation import find_cycles, find_structure_errors
from xparse.io.writing import open_output

CLEAN = (INPUTS / "clean.conllu").read_text(encoding="utf-8")
ENHANCED = """\
# sent_id = 1
1\tAnn\t_\tPROPN\t_\t_\t2\tnsubj\t2:nsubj|3.1:nsubj\t_
2\trows\t_\tVERB\t_\t_\t0\troot\t0:root\t_
3\tand\t_\tCCONJ\t_\t_\t4\tcc\t3.1:cc\t_
3.1\trows\t_\tVERB\t_\t_\t_\t_\t2:conj:and\t_
4\tfast\t_\tADV\t_\t_\t2\tconj\t2:advmod|3.1:advmod\tSpaceAfter=No

"""
DIFFERING_ROWS = """\
1\t叫\t_\tVV\tVV\t_\t0\tRoot\t_\t_
2\t他\t_\tPN\tPN\t_\t1\tDatv\t_\tA=1
2\t他\t_\tV|%\tPN\t_\t3\tAgt\t_\t_
3\t走\t_\tVV\tVV\t_\t1\tePurp\t_\t_

"""
FORMS = st.text(
    st.characters(exclude_categories=["Cs"], exclude_characters="\t\r\n\0 "), min_size=1
)


def serialize_sentences(sentences):
    return "".join(map(str, sentences))


@pytest.mark.parametrize("layout", Layout)
@pytest.mark.parametrize(
    "name",
    ["clean.conllu", "extra-lines.conllu", "odd-forms.conllu", "partial.conll", "unparsed.conllu"],
)
def test_file_round_trips_byte_for_byte(name, layout):
    written = serialize_sentences(read_conll(INPUTS / name, layout))
    assert written.encode() == (INPUTS / name).read_bytes()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\t\t\r\n"),
        CLEAN.replace("\t", " \t"),
        CLEAN.replace("_", ""),
        CLEAN.replace("\n\n", "\n\n\ufeff", 1),
    ],
    ids=[
        "carriage-returns",
        "trailing-tabs",
        "spaces-around-cells",
        "empty-cells",
        "concatenated-files",
    ],
)
def test_formatting_variants_parse_like_the_clean_file(text, tmp_path):
    (tmp_path / "file").write_bytes(text.encode())
    assert serialize_sentences(read_conll(tmp_path / "file")) == CLEAN


def test_utf16_requires_an_explicit_encoding(tmp_path):
    (tmp_path / "file").write_bytes(CLEAN.encode("utf-16"))
    with pytest.raises(InputError, match="file:1: not utf-8.*--encoding"):
        list(read_conll(tmp_path / "file"))
    assert list(read_conll(tmp_path / "file", encoding="utf-16")) == parse_conll_text(CLEAN)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2 笑 VERB", "columns need tabs"),
        ("2\t笑\t_\tVERB", "8 or 10 columns"),
        ("2\t\t_\tVERB\t_\t_\t0\troot\t_\t_", "FORM is empty"),
        ("two\t笑\t_\tVERB\t_\t_\t0\troot\t_\t_", "ID should be a number"),
        ("3\t笑\t_\tVERB\t_\t_\t0\troot\t_\t_", "expected ID 2, found 3"),
        ("1\t她\t_\tVERB\t_\t_\t0\troot\t_\t_", "ID 1 is repeated"),
        ("2\t笑\t_\tVERB\t_\t_\troot\t0\t_\t_", "HEAD should be a number"),
    ],
)
def test_invalid_row_error_includes_the_line_number(row, message):
    with pytest.raises(InputError, match=f"^file:2: .*{message}"):
        parse_conll_text(CLEAN.split("\n")[0] + "\n" + row)


def test_comment_only_blocks_are_preserved():
    text = "# about this file\n\n" + CLEAN + "# the end\n\n"
    assert serialize_sentences(parse_conll_text(text)) == text


@given(st.lists(FORMS, min_size=1, max_size=4))
def test_any_form_round_trips(forms):
    [sentence] = parse_conll_text(str(build_sentence(forms)))
    assert sentence.forms == forms


@pytest.mark.parametrize("tokens", ["她笑", ["她", ""], ["她\t笑"], ["她\n"], [1], None])
def test_tokens_that_are_invalid_in_conll_are_rejected(tokens):
    with pytest.raises(InputError, match="tokens should be"):
        build_sentence(tokens)


def test_tokenized_lines_are_split_on_any_white_space():
    sentences = parse_tokens(["她  笑\u3000了 ", "", "# 号"], "file")
    assert [sentence.forms for sentence in sentences] == [["她", "笑", "了"], ["#", "号"]]


def test_token_lines_keep_their_id_and_the_spacing_of_their_text():
    lines = [
        "# sent_id = a",
        "# text = 图书 馆有40 000 books.",
        "",
        "图书馆 有 40000 books .",
        "好",
    ]
    first, second = parse_tokens(lines, "file")
    assert str(first).startswith("# sent_id = a\n# text = 图书 馆有40 000 books.\n1\t")
    assert first.forms == ["图书馆", "有", "40 000", "books", "."]
    assert [word.misc == "SpaceAfter=No" for word in first] == [True, True, False, True, False]
    assert str(second).startswith("1\t好")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["# text = 她笑了", "她 哭 了"], "file:2: the words differ.*expected '笑了', got '哭了'"),
        (["# sent_id = 1", "", "# sent_id = 2", "好"], "file:3: a second `# sent_id`"),
    ],
)
def test_token_lines_must_agree_with_their_comments(lines, message):
    with pytest.raises(InputError, match=message):
        list(parse_tokens(lines, "file"))


@pytest.mark.parametrize("name", ["clean.conllu", "extra-lines.conllu", "odd-forms.conllu"])
def test_words_and_ids_round_trip_through_token_lines(name):
    originals = list(read_conll(INPUTS / name))
    restored = parse_tokens("".join(map(format_tokens, originals)).split("\n"), "file")
    for before, after in zip(originals, restored, strict=True):
        assert after.forms == before.forms
        assert after.get_comment("sent_id") == before.get_comment("sent_id")


def test_token_lines_are_grouped_with_their_comments():
    groups = [["\ufeff# sent_id = 1\n", "\n", "# text = 好\n", "好\n"], ["# 号\n"], ["\n"]]
    assert list(group_token_lines(line for group in groups for line in group)) == groups


def test_length_limit_is_enforced_while_reading():
    assert len(parse_conll_text(str(build_tree([0] * MAX_WORDS)))[0]) == MAX_WORDS
    with pytest.raises(InputError, match=f"file:{MAX_WORDS + 1}: .*limit"):
        parse_conll_text(str(build_tree([0] * (MAX_WORDS + 1))))
    with pytest.raises(InputError, match="file:2: .*limit"):
        list(parse_tokens(["短", "长 " * (MAX_WORDS + 1)], "file"))


def test_graph_layouts_read_all_heads_of_each_word():
    [semeval] = parse_conll_text(DIFFERING_ROWS, Layout.SEMEVAL)
    [deps] = parse_conll_text(ENHANCED, Layout.DEPS)
    assert semeval.words[1].arcs == (Arc(1, "Datv"), Arc(3, "Agt"))
    assert [word.arcs for word in deps] == [((2, "nsubj"),), ((0, "root"),), (), ((2, "advmod"),)]


@pytest.mark.parametrize(
    ("text", "source_layout", "target_layout"),
    [
        (DEV["graphs"].read_text(encoding="utf-8"), Layout.SEMEVAL, Layout.DEPS),
        (DIFFERING_ROWS, Layout.SEMEVAL, Layout.DEPS),
        (ENHANCED, Layout.DEPS, Layout.SEMEVAL),
    ],
    ids=["semeval", "differing-rows", "enhanced"],
)
def test_layout_conversion_is_lossless(text, source_layout, target_layout):
    assert detect_graph_layout(text.split("\n")) is source_layout
    originals = parse_conll_text(text, source_layout)
    converted_text = serialize_sentences(map(convert_layout, originals))
    assert detect_graph_layout(converted_text.split("\n")) is target_layout
    converted = parse_conll_text(converted_text, target_layout)
    for before, after in zip(originals, converted, strict=True):
        assert list(before.iterate_arcs()) == list(after.iterate_arcs())
    assert serialize_sentences(map(convert_layout, converted)) == text


@pytest.mark.parametrize(
    ("source_layout", "target_layout"), [(Layout.TREE, Layout.DEPS), (Layout.DEPS, Layout.TREE)]
)
def test_new_arcs_in_another_layout_preserve_the_other_columns(source_layout, target_layout):
    [sentence] = parse_conll_text(ENHANCED, source_layout)
    [expected] = parse_conll_text(ENHANCED, target_layout)
    arcs = [[Arc(head, "new")] for head in range(4)]
    actual = sentence.prepare_for_layout(target_layout)
    assert str(actual.with_arcs(arcs)) == str(expected.with_arcs(arcs))


def test_lossy_conversion_is_rejected():
    with pytest.raises(InputError, match="cannot contain the label"):
        convert_layout(build_graph("好=0:a|b"))
    with pytest.raises(InputError, match="overwrite"):
        convert_layout(parse_conll_text("1\t好\t_\t_\t_\t_\t0\tRoot\tnote\t_", Layout.SEMEVAL)[0])


@given(st.lists(st.sets(st.integers(1, 5), min_size=1, max_size=2), min_size=4, max_size=4))
def test_find_cycles_agrees_with_the_reference_implementation(head_sets):
    head_sets = [{0}, *head_sets]
    words = [Word("w", arcs=tuple(Arc(head, "x") for head in heads)) for heads in head_sets]
    assert bool(list(find_cycles(Sentence(words, Layout.SEMEVAL)))) != is_rooted_dag(head_sets)


@pytest.mark.parametrize(
    ("sentence", "message"),
    [
        (build_graph("a=0:r b=1:x,3:x c=2:x"), "2, 3 form a cycle"),
        (build_graph("a=0:r b=3:x c=2:x", Layout.DEPS), "2, 3 form a cycle"),
        (build_tree([0, 0]), "one root"),
        (build_tree([0, 2]), "its own head"),
        (build_graph("a=0:r b=1:x,1:x"), "twice"),
    ],
)
def test_structure_errors_are_reported(sentence, message):
    assert message in str(find_structure_errors(sentence)[0])


def test_deps_layout_allows_a_cycle_that_is_reachable_from_the_root():
    assert not find_structure_errors(build_graph("a=0:r b=1:x,3:x c=2:x", Layout.DEPS))


def test_output_is_written_atomically(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"before")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), open_output(path) as output:
        output.write("partial")
        raise KeyboardInterrupt
    assert (os.listdir(tmp_path), path.read_bytes()) == (["out"], b"before")

    (tmp_path / "link").symlink_to(path)
    with open_output(tmp_path / "link") as output:
        output.write("后")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == ("后".encode(), 0o600)
