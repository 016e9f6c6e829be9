"""Raw text in an application: dictionaries, affixes, offsets, documents, pipes and spaCy."""

import json
import os
import subprocess
import sys
from itertools import count, islice
from threading import Thread

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy import displacy
from spacy.matcher import DependencyMatcher

from tests.helpers import DEV, INPUTS, build_graph, build_tree, is_valid, parse_conll_text
from xparse import InputError
from xparse.features.dictionary import Dictionary, load_dictionary

UNUSUAL_TEXT = st.text("小猫喝茶图书馆。？“a1.\u200b\ufeff \t\r\n\u3000\x0c\u2028😀𠮷", max_size=40)
ENTRIES = st.lists(st.text("小猫喝茶图书馆。a1", min_size=1, max_size=4), max_size=8)


def parse_forms(parser, text, **options):
    return [word.form for parse in parser.parse_text(text, **options) for word in parse]


def test_dictionary_entry_matches_in_either_script_and_sets_the_tag(built_in):
    entries = ["图书馆 10 PROPN", "学生们 3 n"]
    for text in ("学生们在图书馆阅读小说。", "學生們在圖書館閱讀小說。"):
        [parse] = built_in.parse_text(text, dictionary=entries)
        assert parse.forms[:3] == [text[:3], "在", text[4:7]]
        assert is_valid(parse)
        assert parse.words[2].upos == "PROPN"
        assert parse.words[0].upos.isupper()


def test_parse_command_applies_a_dictionary_file(cli, tmp_path):
    lines = (INPUTS / "words.dict").read_text("utf-8-sig").splitlines()
    words = [line.split()[0] for line in lines if line.strip()]
    (tmp_path / "text").write_text("".join(f"我们讨论了{word}。" for word in words), "utf-8")
    output = cli("parse", "--text", tmp_path / "text", "--dictionary", INPUTS / "words.dict")[1]
    for word, parse in zip(words, parse_conll_text(output), strict=True):
        assert word in parse.forms


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("蓝鲸快递 20 nt", {"蓝鲸快递": "nt"}),
        ("蓝鲸快递 nt 0.5", {"蓝鲸快递": "nt"}),
        ("蓝鲸快递 \t 20", {"蓝鲸快递": ""}),
        ("蓝鲸快递\t3?", {"蓝鲸快递": "3?"}),
        ("蓝鲸快递,PROPN", {"蓝鲸快递": "PROPN"}),
        ("蓝鲸快递, 20, nt", {"蓝鲸快递": "nt"}),
        ("蓝鲸快递，PROPN", {"蓝鲸快递": "PROPN"}),
        ("蓝鲸快递;20;nt", {"蓝鲸快递": "nt"}),
        ("蓝鲸快递,,", {"蓝鲸快递": ""}),
        ("词,NOUN", {"词": "NOUN"}),
        ("word,frequency,tag", {}),
        ('"Blue, Inc",PROPN', {"Blue， Inc": "PROPN"}),
        ("Pixel 9\tPROPN", {"Pixel 9": "PROPN"}),
        ("Blue Whale快递 2000", {"Blue Whale快递": ""}),
        ("Pixel 9", {"Pixel 9": "", "Pixel": ""}),
        ("Galaxy S24", {"Galaxy S24": "", "Galaxy": "S24"}),
    ],
)
def test_dictionary_line_is_parsed_in_every_format(line, expected):
    assert load_dictionary([line]).tags == expected


def test_csv_dictionary_rejects_an_unknown_column(tmp_path):
    (tmp_path / "words.csv").write_text("词语,词性\n蓝鲸快递,公司\n", "utf-8")
    with pytest.raises(InputError, match="words.csv:2: expected a word in the first column"):
        load_dictionary(tmp_path / "words.csv")


@pytest.mark.parametrize(
    ("separator", "expected"), [(" ", ["Pixel 9"]), ("\t", ["Pixel", "9"]), ("  ", ["Pixel", "9"])]
)
def test_space_in_an_entry_matches_a_single_space(separator, expected, built_in):
    [parse] = built_in.parse_text(f"我用Pixel{separator}9拍照。", dictionary=["Pixel 9"])
    assert parse.forms[2 : 2 + len(expected)] == expected
    assert parse_conll_text(str(parse))[0].forms == parse.forms


def test_dictionary_does_not_change_tokenized_input(built_in):
    [parse] = built_in.stream([["Pixel", "9", "图书", "馆"]], dictionary=["Pixel 9", "图书馆"])
    assert parse.forms == ["Pixel", "9", "图书", "馆"]


@pytest.mark.parametrize(("tag", "expected"), [("nt", "PROPN"), ("n", "NOUN"), ("a", "ADJ")])
def test_jieba_tags_map_to_upos(tag, expected, built_in):
    [parse] = built_in.parse_text("我们讨论了计划。", dictionary=[f"讨论 5 {tag}"])
    assert (parse.words[1].form, parse.words[1].upos) == ("讨论", expected)


@pytest.mark.parametrize(
    ("entries", "probabilities", "expected"),
    [
        (["甲乙丙"], [1, 0.9, 0.9, 0.01], [(0, 3, "")]),
        (["乙丙丁"], [1, 0.01, 0.9, 0.9], [(1, 4, "")]),
        (["甲乙丙"], [1, 0.01, 0.9, 0.01], []),
        (["甲乙丙", "丙丁"], [1, 0.9, 0.9, 0.01], [(2, 4, "")]),
    ],
)
def test_entry_spanning_three_predicted_words_may_split_an_unlisted_word(
    entries, probabilities, expected
):
    assert load_dictionary(entries).find_matches(list("甲乙丙丁"), probabilities) == expected


@pytest.mark.slow
def test_dictionary_is_read_once_from_a_fifo(tmp_path):
    fifo = tmp_path / "words"
    os.mkfifo(fifo)
    Thread(target=fifo.write_text, args=("图书馆\n", "utf-8"), daemon=True).start()
    command = [sys.executable, "-m", "xparse", "parse", "--text", "--json", "--dictionary", fifo]
    output = subprocess.check_output(command, input="我去图书馆。\n".encode(), timeout=120)
    assert json.loads(output)["tokens"] == ["我", "去", "图书馆", "。"]


def test_ignore_spaces_joins_han_characters_and_keeps_offsets(built_in, cli, tmp_path):
    text = "学 生 们 在 图 书 馆 读 New York 的 小 说 。 ” 好 。"
    expected = parse_forms(built_in, "学生们在图书馆读 New York 的小说。”好。", merge_affixes=True)
    [parses] = built_in.parse_texts([text], ignore_spaces=True, merge_affixes=True)
    words = [word for parse in parses for word in parse]
    assert [word.form for word in words] == expected
    assert [text[word.start : word.end].replace(" ", "") for word in words] == expected
    (tmp_path / "text").write_text(text, "utf-8")
    output = cli("parse", "--text", tmp_path / "text", "--ignore-spaces", "--merge-affixes")[1]
    assert [form for parse in parse_conll_text(output) for form in parse.forms] == expected


def test_entry_is_not_applied_at_improbable_boundaries(built_in):
    text = "发展中国家需要更多的投资。"
    assert parse_forms(built_in, text, dictionary=["中国"]) == parse_forms(built_in, text)


def test_overlapping_entries_are_ranked_by_length_then_probability_then_start():
    def find_words(words, probabilities, fixed_boundaries=()):
        dictionary = Dictionary.from_lines(words, "words")
        matches = dictionary.find_matches(list("甲乙丙丁"), probabilities, fixed_boundaries)
        return sorted("甲乙丙丁"[start:end] for start, end, _ in matches)

    assert find_words(["甲乙", "乙丙丁"], [1, 0.1, 0.9, 0.5]) == ["乙丙丁"]
    assert find_words(["甲乙", "乙丙"], [1, 0.9, 0.2, 0.9]) == ["乙丙"]
    assert find_words(["甲乙", "乙丙"], [1, 0.5, 0.5, 0.5]) == ["甲乙"]
    assert find_words(["乙丙"], [1, 0.01, 0.5, 1]) == []
    assert find_words(["甲乙"], [1, 1, 1, 1], fixed_boundaries=[1]) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("好\n1\t纽约\tPROPN\n".encode(), "words:2: expected a word"),
        ("图书".encode("gbk"), "as UTF-8"),
    ],
)
def test_invalid_dictionary_is_a_one_line_error(content, message, cli, tmp_path):
    (tmp_path / "words").write_bytes(content)
    status, output, errors = cli(
        "parse", "--text", DEV["trees"], "--dictionary", tmp_path / "words"
    )
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert message in errors


@pytest.mark.parametrize(
    "option",
    [
        "--wrapped",
        "--offsets",
        "--merge-affixes",
        "--whole-words",
        "--dictionary=x",
        "--ignore-spaces",
    ],
)
def test_raw_text_options_are_rejected_for_conll_input(option, cli):
    assert "requires --text" in cli("parse", DEV["trees"], option)[2]


def test_affixes_are_merged(built_in):
    [parse] = built_in.parse_text("学生们在图书馆阅读小说。", merge_affixes=True)
    assert [(word.form, word.upos, word.head) for word in parse][:4] == [
        ("学生们", "NOUN", 4),
        ("在", parse.words[1].upos, parse.words[1].head),
        ("图书馆", "NOUN", parse.words[2].head),
        ("阅读", "VERB", 0),
    ]
    assert is_valid(parse)


@given(UNUSUAL_TEXT, ENTRIES, st.booleans())
def test_offsets_locate_each_word_in_any_string(built_in, text, entries, merge_affixes):
    parses = built_in.parse_text(text, dictionary=entries, merge_affixes=merge_affixes)
    words = [word for parse in parses for word in parse]
    assert [text[word.start : word.end] for word in words] == [word.form for word in words]
    assert [word.start for word in words] == sorted({word.start for word in words})
    assert all(map(is_valid, parses))


@pytest.mark.slow
def test_parse_command_writes_offsets_relative_to_the_input_file(cli, tmp_path):
    text = "\ufeff😀小猫喝茶。\r\n\r\n 她笑了。"
    (tmp_path / "text").write_bytes(text.encode())
    lines = cli("parse", "--text", tmp_path / "text", "--json")[1].splitlines()
    offsets = [pair for line in lines for pair in json.loads(line)["offsets"]]
    parses = parse_conll_text(cli("parse", "--text", tmp_path / "text", "--offsets")[1])
    words = [word for parse in parses for word in parse]
    for word, (start, end) in zip(words, offsets, strict=True):
        assert text[start:end] == word.form
        assert f"TokenRange={start}:{end}" in word.misc


def test_children_and_subtree_return_dependents_in_order():
    sentence = build_tree([2, 3, 0, 3], ["amod", "nsubj:pass", "root", "obj"])
    first, second, verb, last = sentence.words
    assert sentence.children(verb) == [second, last]
    assert verb.id == 3
    assert sentence.children(verb, "nsubj") == [second] == sentence.children(verb, "nsubj:pass")
    assert sentence.subtree(second) == [first, second]
    cyclic = build_graph("a=2:x,3:x b=1:x c=0:Root")
    assert cyclic.subtree(cyclic.words[0]) == cyclic.words[:2]


def test_parse_texts_lazily_yields_one_result_per_text(built_in, monkeypatch):
    texts = ["小猫喝茶。她笑了。", "", " \n", "好"]
    results = list(built_in.parse_texts(texts))
    for parses, text in zip(results, texts, strict=True):
        assert list(map(list, parses)) == list(map(list, built_in.parse_text(text)))
    assert list(map(len, results)) == [2, 0, 0, 1]
    assert results[3][0].words[0].start == 0
    monkeypatch.setattr("xparse.pipeline.parser.WINDOW_WORDS", 100)
    infinite_results = built_in.parse_texts(f"第{number}天。" for number in count())
    assert [parses[0].text for parses in islice(infinite_results, 2)] == ["第0天。", "第1天。"]
    with pytest.raises(InputError, match="text 2: .*should be a string"):
        list(built_in.parse_texts(["好", None]))


@pytest.mark.slow
def test_wrapped_lines_are_joined_with_the_option_and_warned_about_without_it(built_in, cli):
    path = INPUTS / "wrapped.txt"
    _, output, errors = cli("parse", "--text", path, "--wrapped")
    parses = parse_conll_text(output)
    assert len(parses) == 3
    assert any("增长" in parse.forms for parse in parses)
    assert not errors
    status, _, errors = cli("parse", "--text", path)
    assert (status, errors.count("\n")) == (0, 1)
    assert "--wrapped" in errors
    text = path.read_text("utf-8")
    for word in (word for parse in built_in.parse_text(text, wrapped=True) for word in parse):
        assert "".join(text[word.start : word.end].split()) == word.form


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "input_text"),
    [(["--text"], "小猫喝茶。\n"), (["--tokens"], "小猫 喝 茶\n"), ([], str(build_tree([2, 0])))],
)
def test_piped_input_is_parsed_before_end_of_file(options, input_text):
    command = ["timeout", "60", sys.executable, "-m", "xparse", "parse", "--json", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for _ in range(3):
            process.stdin.write(input_text.encode())
            process.stdin.flush()
            assert 0 in json.loads(process.stdout.readline())["heads"]
        process.stdin.close()
        assert process.stdout.read() == b""
        assert process.wait() == 0


@pytest.fixture(scope="module")
def nlp():
    pipeline = spacy.blank("zh")
    pipeline.add_pipe("xparse")
    return pipeline


@pytest.mark.slow
@given(UNUSUAL_TEXT)
def test_spacy_doc_preserves_its_text_and_has_the_parsed_trees(nlp, built_in, text):
    doc, parses = nlp(text), built_in.parse_text(text)
    assert doc.text == text
    tokens = {token.idx: token for token in doc}
    for parse in parses:
        for word in parse:
            token, head = tokens[word.start], parse.words[word.head - 1] if word.head else word
            assert (token.text, token.pos_, token.head.idx) == (word.form, word.upos, head.start)
    assert not parses or len(list(doc.sents)) == len(parses)


def test_loaded_spacy_pipeline_supports_tuples_matcher_and_displacy(nlp, tmp_path):
    nlp.to_disk(tmp_path)
    pairs = [("学生们在图书馆阅读小说。", 1), ("", 2)]
    (doc, first), (empty, second) = spacy.load(tmp_path).pipe(pairs, as_tuples=True)
    assert (first, second, len(empty)) == (1, 2, 0)
    matcher = DependencyMatcher(doc.vocab)
    verb = {"RIGHT_ID": "verb", "RIGHT_ATTRS": {"DEP": "ROOT"}}
    noun = {"LEFT_ID": "verb", "REL_OP": ">", "RIGHT_ID": "noun", "RIGHT_ATTRS": {"DEP": "obj"}}
    matcher.add("object", [[verb, noun]])
    matches = [[doc[index].text for index in indices] for _, indices in matcher(doc)]
    assert matches == [["阅读", "小说"]]
    assert "nsubj" in displacy.render(doc)


def test_spacy_keeps_the_annotations_of_earlier_components(nlp):
    doc = nlp.make_doc("学生们在北京阅读小说。")
    doc.cats = {"education": 0.9}
    doc.ents = [doc.char_span(4, 6, "LOC", kb_id="Q956", span_id="beijing")]
    doc.spans["topics"] = [doc.char_span(7, 10, "TOPIC"), doc[0:0], doc[11:11]]
    doc.spans["topics"].attrs["source"] = "rules"
    parsed = nlp(doc)
    assert parsed.cats == {"education": 0.9}
    entities = [(span.text, span.label_, span.kb_id_, span.id_) for span in parsed.ents]
    assert entities == [("北京", "LOC", "Q956", "beijing")]
    assert [span.text for span in parsed.spans["topics"]] == ["阅读小说", "", ""]
    assert parsed.spans["topics"].attrs == {"source": "rules"}


@pytest.mark.slow
def test_saved_spacy_pipeline_contains_its_dictionary(tmp_path):
    path = tmp_path / "words.txt"
    path.write_text("图书馆 PROPN\n", "utf-8")
    pipeline = spacy.blank("zh")
    pipeline.add_pipe("xparse", config={"dictionary": str(path)})
    pipeline.to_disk(tmp_path / "pipeline")
    path.unlink()
    token = spacy.load(tmp_path / "pipeline")("我去图书馆。")[2]
    assert (token.text, token.pos_) == ("图书馆", "PROPN")
    overrides = {"components.xparse.dictionary": ["去图书馆"]}
    assert spacy.load(tmp_path / "pipeline", config=overrides)("我去图书馆。")[1].text == "去图书馆"


def test_spacy_accepts_a_dictionary_list_and_ignore_spaces(tmp_path):
    pipeline = spacy.blank("zh")
    pipeline.add_pipe("xparse", config={"dictionary": ["图书馆", "A$AP"], "ignore_spaces": True})
    pipeline.to_disk(tmp_path)
    doc = spacy.load(tmp_path)("我 去 图 书 馆 。")
    assert [token.text for token in doc] == ["我", "去", "图 书 馆", "。"]
    assert doc[2].norm_ == "图书馆"


def test_score_and_show_accept_a_different_segmentation(cli, tmp_path):
    gold, system = tmp_path / "gold", tmp_path / "system"
    gold.write_text(str(build_tree([2, 0, 2], forms=["小猫", "喝", "牛奶"])), "utf-8")
    system.write_text(str(build_tree([2, 0, 4, 2], forms=["小猫", "喝", "牛", "奶"])), "utf-8")
    scores = json.loads(cli("score", gold, system, "--json")[1])
    assert scores["Words"] == scores["LAS"] == pytest.approx(100 * 4 / 7)
    page = cli("show", system, "--gold", gold)[1]
    assert page.count("<figure>") == 2
    assert ">牛奶<" in page
    assert ">牛<" in page
