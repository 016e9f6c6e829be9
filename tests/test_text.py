"""Raw text: splitting, segmenting, tagging, and the built-in model."""

import json
import re
import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from udtools import udeval

import xparse
from tests.helpers import (
    DEV,
    FIXTURES,
    is_valid,
    load_config,
    load_config_with,
    parse_conll_text,
    train_archive,
)
from xparse.backends.onnx_backend import OnnxBackend
from xparse.builtin import BUILT_IN_FILES
from xparse.decoding.words import compute_boundary_probabilities, decode_words
from xparse.features.units import BOUNDARY, BOUNDARY_UNKNOWN, NO_BOUNDARY
from xparse.loading import load_tagger
from xparse.text.splitting import split_sentences
from xparse.text.units import split_into_units

SINGLE_UNITS = [
    "iPhone15",
    "COVID-19",
    "3.14",
    "1,200",
    "12:30",
    "Ｗｉｆｉ６",
    "café",
    "👨‍👩‍👧",
    "🇨🇳",
    "👍🏽",
]
SINGLE_UNITS += ["https://example.org/a?b=1&c=%E5#d", "www.example.org", "cat.1@example.org"]
SINGLE_UNITS += ["３．１４", "C++", "C#", "H₂O", "m²", "-20", "−3.5", "——", "……", "2020-01-05"]
ARCHIVE_WITH_TAGGER = FIXTURES / "archives/format-1/text.tar.gz"
ESCAPES = {"s": " ", "t": "\t", "n": "\n", "p": "|", "\\": "\\"}
TEXT = "小猫喝茶。她笑了。\n\u3000天晴了\n"
# A gold annotation of TEXT, written independently of any model's output.
GOLD = """\
1\t小猫\t_\tNOUN\t_\t_\t2\tnsubj\t_\t_
2\t喝\t_\tVERB\t_\t_\t0\troot\t_\t_
3\t茶\t_\tNOUN\t_\t_\t2\tobj\t_\t_
4\t。\t_\tPUNCT\t_\t_\t2\tpunct\t_\t_

1\t她\t_\tPRON\t_\t_\t2\tnsubj\t_\t_
2\t笑\t_\tVERB\t_\t_\t0\troot\t_\t_
3\t了\t_\tPART\t_\t_\t2\tdiscourse\t_\t_
4\t。\t_\tPUNCT\t_\t_\t2\tpunct\t_\t_

1\t天\t_\tNOUN\t_\t_\t2\tnsubj\t_\t_
2\t晴\t_\tADJ\t_\t_\t0\troot\t_\t_
3\t了\t_\tPART\t_\t_\t2\tdiscourse\t_\t_

"""


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return train_archive(load_config("tagger"), tmp_path_factory.mktemp("tagger"))


def get_units(sentence):
    spans = zip(sentence.starts, sentence.ends, strict=True)
    return [sentence.content[start:end] for start, end in spans]


def unescape_spaces(value):
    return re.sub(
        r"\\(u....|.)", lambda match: ESCAPES.get(match[1]) or chr(int(match[1][1:], 16)), value
    )


def restore_text(conllu):
    """Return the raw text that the FORM and MISC columns of `conllu` encode."""
    text = ""
    for row in (line.split("\t") for line in conllu.split("\n") if line[:1].isdigit()):
        misc = dict(item.split("=", 1) for item in row[9].split("|") if item != "_")
        after = misc.get("SpacesAfter", "" if "SpaceAfter" in misc else " ")
        text += unescape_spaces(misc.get("SpacesBefore", "")) + row[1] + unescape_spaces(after)
    return text


@pytest.mark.parametrize(
    "expected",
    [
        "下雨了。|走吗？！|走",
        "她说：“走吧。”|我们就走了。",
        '她说"走吧。"|"好！"我说。',
        "她问：“走吗？”。|我读《谁来了？》这本书。",
        "“走吧！”，她说。",
        "（天晴了。）|看www.example.org/?a=1吧，3.5元",
        "我们昨天看了《你好！北京》这部电影。|它叫〈再见。南京〉吗？",
        "观众高喊“加油！”的声音传遍了全场。|他们喊「加油！加油！」喊了一夜。",
        "“明天会下雨吗？”妹妹问。|“不会。”我说。",
        "他说：'我不去。'|我们只好走了。|It's Ann's。|好",
        '他说："下雨了。|\n我们回家吧。"|大家都同意。|\n天晴了。|"出去吧。|\n好。"',
        "他说：“下雨了。|我们回家吧。”|大家都同意。",
        "本文提出一种新方法．|实验表明它有效．",
        "１．方法．|π约为３．１４．",
        "约翰．史密斯来了。|\n约翰．史密斯",
        "（没有关上的括号。|下一句。",
        "**先断开电源。**|再打开外壳。|**不要用水。**",
        "***小心！***|_地面很滑。_|~~已经修好。~~|`完成。`",
        "**甲队赢了。**|**乙队输了。**",
        "**“开饭了！”**妈妈喊。|“**来了。**”",
        "**《你好！北京》**很好看。",
        "* 面积是2*3。|*仅供参考*",
        '<li><b>门开着。</b> </li>|<li title="a!">灯亮着。<br/>|好。</li>',
        "<!-- 以后再改。 -->",
        "[请先登录。](login.html)|见![示意图](a.png)。",
        "七. 经费来源",
        "## （二）．适用范围",
        "第三章. 总则",
        "一. 打开阀门. |二. 记录读数.",
        "四. 约翰．史密斯的生平",
        "我排第三. |他排第四.",
        '他说："起风了。|\n天黑了。|\n灯亮了。|"回家吧！',
        '他说："起风了。|\n天黑了。|\n回家吧。"',
    ],
)
def test_sentences_end_after_terminators_and_closing_marks(expected):
    sentences = split_sentences(expected.replace("|", "").split("\n"), "file")
    actual = ["".join(get_units(sentence)) for sentence in sentences]
    assert actual == re.sub("[ \n]", "", expected).split("|")


@pytest.mark.parametrize("unit", SINGLE_UNITS)
def test_multi_character_unit_is_never_split(unit, built_in):
    assert get_units(next(split_sentences([f"看{unit}。"], "file"))) == ["看", unit, "。"]
    assert len(split_into_units(unit)) == 1
    [parse] = built_in.parse_text(f"她在看{unit}。")
    assert any(unit in form for form in parse.forms)


@given(
    st.lists(
        st.text(
            '小猫喝茶。？“”"《》a1.．１-#_|\u200b\x01\x1c\\ \t\u3000\xa0\x0c\u2028\u200d\u0301😀',
            max_size=20,
        )
    )
)
def test_every_line_can_be_restored_from_the_output(built_in, lines):
    parses = built_in.parse_text("\n".join(lines))
    text = "".join(map(str, parses))
    visible_lines = [line for line in lines if re.sub("[\u200b\u200d\x01]", "", line).strip()]
    assert restore_text(text) == "".join(f"{line}\n" for line in visible_lines)
    assert not re.search(r"SpaceAfter=No\|SpacesAfter", text)
    assert all(map(is_valid, parses))
    assert len(text.splitlines()) == text.count("\n")
    assert [parse.forms for parse in parse_conll_text(text)] == [parse.forms for parse in parses]
    assert not any(character.isspace() for parse in parses for character in "".join(parse.forms))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("猫\u200b。", ["SpaceAfter=No", "SpacesBefore=\u200b|SpacesAfter=\\n"]),
        ("猫\u3000。", ["SpacesAfter=\\u3000", "SpacesAfter=\\n"]),
        ("猫 \u200b\t。", ["SpacesAfter=\\s\u200b\\t", "SpacesAfter=\\n"]),
        ("。\x01猫", ["SpaceAfter=No", "SpacesBefore=\\u0001|SpacesAfter=\\n"]),
    ],
)
def test_misc_encodes_gaps_with_ud_spacing_attributes(text, expected, built_in):
    words = [word for parse in built_in.parse_text(text) for word in parse]
    assert [word.misc.removeprefix("NE=O|") for word in words] == expected


@pytest.mark.parametrize(
    "code", ["\x1b[1;31m", "\x1b[K", "\x1b(B", "\x1b]8;;https://example.org/a|b\x1b\\"]
)
def test_terminal_escape_sequences_do_not_change_the_parse(code, built_in):
    text = f"{code}编译{code}失败了。{code}请重试。{code}"
    parses = built_in.parse_text(text)
    expected = built_in.parse_text(text.replace(code, ""))
    assert [parse.forms for parse in parses] == [parse.forms for parse in expected]
    assert restore_text("".join(map(str, parses))) == f"{text}\n"


def test_radicals_are_parsed_as_ideographs_and_preserved_in_the_output(built_in):
    text = "⻘年们骑⻢去⻄边看⻛景。"
    [parse], [expected] = map(built_in.parse_text, (text, "青年们骑马去西边看风景。"))
    assert "".join(parse.forms) == text
    assert [(word.end, word.upos, word.arcs) for word in parse] == [
        (word.end, word.upos, word.arcs) for word in expected
    ]


def test_run_of_flags_is_split_into_pairs_of_regional_indicators():
    sentences = split_sentences(["🇨🇳🇫🇷" * 5000 + "🇨"], "file")
    units = [unit for sentence in sentences for unit in get_units(sentence)]
    assert units == ["🇨🇳", "🇫🇷"] * 5000 + ["🇨"]


@pytest.mark.parametrize(
    ("first", "second", "separator"),
    [("résumé", "écrit", " "), ("Москва", "река", " "), ("café", "咖啡", ""), ("咖", "啡", "")],
)
def test_wrapped_lines_keep_a_space_only_between_alphabetic_words(first, second, separator):
    lines = [f"这一行的最后写的是{first}\n", f"{second}是下一行开头写的。\n"]
    [sentence] = split_sentences(lines, "file", wrapped=True)
    assert f"{first}{separator}{second}" in sentence.content


def test_unconstrained_word_boundaries_follow_the_scores():
    # The best labels are B-0 E-0 S-1. If the three units must be one word, its best tag is 1.
    scores = np.zeros((3, 4, 2))
    scores[0, 0, 0], scores[1, 2, 0], scores[2, 3, 1] = 0.8, 0.8, 0.8
    scores[0, 0, 1], scores[1, 1, 1], scores[2, 2, 1] = 0.2, 0.2, 0.2
    results = [
        decode_words(
            scores,
            compute_boundary_probabilities(
                scores.sum(2), np.array([BOUNDARY, constraint, constraint])
            ),
        )
        for constraint in (BOUNDARY_UNKNOWN, NO_BOUNDARY, BOUNDARY)
    ]
    assert [words.starts.tolist() for words in results] == [[0, 2], [0], [0, 1, 2]]
    assert [words.tags.tolist() for words in results[:2]] == [[0, 1], [1]]
    assert results[0].confidences.tolist() == pytest.approx([0.8, 0.8])


def test_built_in_model_parses_a_simple_sentence_and_is_at_most_28_mb(built_in):
    [parse] = built_in.parse_text("学生们在图书馆阅读小说。")
    assert parse.forms == ["学生", "们", "在", "图书", "馆", "阅读", "小说", "。"]
    assert (parse.words[5].label, parse.words[6].head, parse.words[6].upos) == ("root", 6, "NOUN")
    assert parse.to_json()["text"] == "学生们在图书馆阅读小说。"
    assert BUILT_IN_FILES["builtin"].stat().st_size <= 28e6
    with tarfile.open(BUILT_IN_FILES["builtin"]) as archive:
        assert "/" not in json.load(archive.extractfile("config.json"))["train_data_path"]


def test_encoding_byte_order_mark_and_crlf_do_not_change_the_parse(built_in, cli, tmp_path):
    variant = "\ufeff小猫喝茶。她笑了。\r\n\r\n \r\n\u3000天晴了"
    expected = "".join(map(str, built_in.parse_text(TEXT)))
    assert "".join(map(str, built_in.parse_text(variant))) == expected
    (tmp_path / "text").write_bytes(variant.encode("gb18030"))
    assert cli("parse", "--text", tmp_path / "text", "--encoding", "gb18030") == (0, expected, "")


def test_official_ud_scorer_aligns_the_output_with_a_gold_file(built_in, tmp_path):
    gold_path, system_path = tmp_path / "gold", tmp_path / "system"
    gold_path.write_text(GOLD, encoding="utf-8")
    system_path.write_text("".join(map(str, built_in.parse_text(TEXT))), encoding="utf-8")
    scores = udeval.evaluate(*map(udeval.load_conllu_file, (str(gold_path), str(system_path))))
    counts = {
        metric: (scores[metric].correct, scores[metric].gold_total, scores[metric].system_total)
        for metric in ("Sentences", "Words", "UPOS", "LAS")
    }
    # The model does not split 喝茶 and 天晴, so only the second sentence has aligned heads.
    assert counts == {
        "Sentences": (3, 3, 3),
        "Words": (7, 11, 9),
        "UPOS": (7, 11, 9),
        "LAS": (4, 11, 9),
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("冬季气温可以降到-20℃。", "-20 ℃"),
        ("他在1990-1995年任教。", "1990 - 1995 年"),
        ("他在1990年-1995年任教。", "1990 年 - 1995 年"),
        ("全长10公里-20公里。", "10 公里 - 20 公里"),
        ("她在大学里学习C++语言。", "学习 C++ 语言"),
        ("他终于到了——比预定时间晚了一天。", "了 —— 比"),
    ],
)
def test_signs_ranges_and_dashes_are_segmented_correctly(text, words, built_in):
    [parse] = built_in.parse_text(text)
    assert f" {words} " in f" {' '.join(parse.forms)} "


def test_full_width_and_half_width_text_have_the_same_words_and_tags(built_in):
    full_width = "圆周率约为３．１４，比ＡＢＣ公司的数字大５０％。"
    half_width = "圆周率约为3.14，比ABC公司的数字大50%。"
    actual, expected = (
        [(len(word.form), word.upos) for word in built_in.parse_text(text)[0]]
        for text in (full_width, half_width)
    )
    assert actual == expected


@pytest.mark.parametrize("character", ["\u200b", "\u200d", "\xad", "\ufeff", "\u202c", "\x7f"])
def test_invisible_character_does_not_change_the_parse(character, built_in):
    text = "学生们在图书馆阅读3.14本小说。"
    [expected] = built_in.parse_text(text)
    for index in range(1, len(text) + 1):
        modified_text = text[:index] + character + text[index:]
        [parse] = built_in.parse_text(modified_text)
        assert [form.replace(character, "") for form in parse.forms] == expected.forms
        assert [word.confidences for word in parse] == [word.confidences for word in expected]
        assert parse.forms[-1] == "。"
        assert restore_text(str(parse)) == f"{modified_text}\n"


@pytest.mark.parametrize(
    ("clause", "expected_suffix"),
    [
        ("小猫喝茶，她笑了 真好；", "；"),
        ("小猫 喝茶她笑了，", "，"),
        ("小猫喝茶 ", "茶"),
        ("猫", "猫"),
    ],
)
def test_long_line_is_chunked_at_the_preferred_separator(clause, expected_suffix, built_in):
    line = clause * (5000 // len(clause))
    parses = built_in.parse_text(line)
    assert restore_text("".join(map(str, parses))) == f"{line}\n"
    assert all(map(is_valid, parses))
    for text in ("".join(parse.forms) for parse in parses):
        assert text.endswith(expected_suffix)
        assert 10 <= len(text) <= 130


def test_sentence_under_the_unit_limit_is_not_chunked():
    assert len(list(split_sentences(["小猫喝茶，" * 50 + "。"], "file"))) == 1


def test_tagger_tags_text_and_tokens_and_preserves_input_tags(kind, archives, tagger):
    parser = xparse.load(archives[kind], tagger=tagger)
    [from_text] = parser.parse_text("小猫喝牛奶。")
    expected = [("小猫", "NOUN"), ("喝", "VERB"), ("牛奶", "NOUN"), ("。", "PUNCT")]
    assert [(word.form, word.upos) for word in from_text] == expected
    assert is_valid(from_text)
    [from_tokens] = parser.parse([["小猫喝", "牛奶"]])
    assert from_tokens.forms == ["小猫喝", "牛奶"]
    assert from_tokens.words[1].upos == "NOUN"
    [pretagged, empty] = parser.parse([["小猫"], []], tags=[["VERB"], []])
    assert pretagged.words[0].upos == "VERB"
    assert not empty.words


def test_missing_or_incompatible_tagger_is_an_error(archives, parsers, tagger, tmp_path):
    with pytest.raises(xparse.InputError, match="needs a tagger"):
        parsers["trees"].parse_text("小猫喝茶。")
    with pytest.raises(
        xparse.InputError, match="tagger must be a character_tagger or joint archive"
    ):
        xparse.load(tagger=archives["trees"])
    with pytest.raises(xparse.InputError, match="model must be a parser archive; got a tagger"):
        xparse.load(tagger)
    with pytest.raises(xparse.InputError, match="learns from XPOS"):
        train_archive(load_config_with(tmp_path, "tagger", "column:: 'xpos'"), tmp_path / "xpos")
    path = tmp_path / "other-tagset.conllu"
    path.write_text("1\t猫\t_\tNN\t_\t_\t_\t_\t_\t_\n", encoding="utf-8")
    incompatible_tagger = train_archive(
        load_config("tagger", {"train_data_path": str(path)}), tmp_path / "incompatible"
    )
    with pytest.raises(xparse.InputError, match="does not know the tagger's tags, such as NN"):
        xparse.load(archives["trees"], tagger=incompatible_tagger)


@pytest.mark.slow
def test_loaded_tagger_reproduces_its_validation_score(tagger):
    scores = load_tagger(tagger).score(list(xparse.read_conll(DEV["trees"])))
    metrics = json.loads((tagger.parent / "metrics.json").read_bytes())
    assert scores["tags"] == pytest.approx(metrics["best_validation_tags"])
    assert 50 < scores["tags"] <= scores["words"]


@pytest.mark.slow
def test_adapt_improves_both_parser_and_tagger(cli, tmp_path):
    train, dev = FIXTURES / "recipes.train.conllu", FIXTURES / "recipes.dev.conllu"
    options = ["--learning-rate", 0.03, "--epochs", 20, "-s", tmp_path]
    status, _, errors = cli("adapt", ARCHIVE_WITH_TAGGER, "--train", train, "--dev", dev, *options)
    assert status == 0
    assert "RNN encoders cannot be traced" in errors
    source, adapted = map(xparse.load, (ARCHIVE_WITH_TAGGER, tmp_path / "model.tar.gz"))
    gold = list(xparse.read_conll(dev))
    assert (
        adapted.word_encoder.tagger.score(gold)["tags"]
        > source.word_encoder.tagger.score(gold)["tags"]
    )
    assert adapted.score_from_text(gold)["LAS"] > source.score_from_text(gold)["LAS"]


@pytest.mark.slow
def test_adapt_keeps_the_source_tagger_if_its_score_decreases(cli, tmp_path):
    train, dev = FIXTURES / "recipes.train.conllu", DEV["trees"]
    options = ["--learning-rate", 1, "--epochs", 1, "-s", tmp_path]
    assert cli("adapt", ARCHIVE_WITH_TAGGER, "--train", train, "--dev", dev, *options)[0] == 0
    before, after = (
        xparse.load(path).word_encoder.tagger
        for path in (ARCHIVE_WITH_TAGGER, tmp_path / "model.tar.gz")
    )
    gold = list(xparse.read_conll(dev))
    assert after.score(gold) == before.score(gold)


@pytest.mark.slow
def test_adapted_built_in_model_improves_and_runs_on_onnx_runtime(built_in, cli, tmp_path):
    train, dev = FIXTURES / "recipes.train.conllu", FIXTURES / "recipes.dev.conllu"
    status, _, errors = cli("adapt", "--train", train, "--dev", dev, "--epochs", 8, "-s", tmp_path)
    assert (status, errors) == (0, "")
    adapted, gold = xparse.load(tmp_path / "model.tar.gz"), list(xparse.read_conll(train))
    assert isinstance(adapted.backend, OnnxBackend)
    assert adapted.score_from_text(gold)["LAS"] > built_in.score_from_text(gold)["LAS"]
