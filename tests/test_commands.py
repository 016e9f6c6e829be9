"""The `xparse` subcommands that do not train."""

import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest

import xparse
from tests.helpers import (
    DEV,
    INPUTS,
    build_graph,
    build_tree,
    load_config_with,
    parse_conll_text,
    train_archive,
)
from xparse.commands.options import format_table

CLEAN = INPUTS / "clean.conllu"


def test_parsing_in_place_keeps_deps_and_is_atomic(archives, cli, tmp_path, monkeypatch):
    path, model = tmp_path / "file", archives["trees"]
    text = "1\t她\t_\tPRON\t_\t_\t0\tx\t0:x\t_\n2\t笑\t_\tVERB\t_\t_\t1\ty\t1:y\t_\n\n"
    untagged = "1\t嗯\t_\t_\t_\t_\t_\t_\t_\t_\n"
    monkeypatch.setattr("xparse.pipeline.parser.WINDOW_WORDS", 3)
    path.write_bytes((text * 3 + untagged).encode())
    status, _, errors = cli("parse", path, "-m", model, "-o", path)
    assert (status, path.read_bytes().decode()) == (1, text * 3 + untagged)
    assert "file:10: this model needs UPOS tags" in errors
    assert os.listdir(tmp_path) == ["file"]

    path.write_bytes(text.encode())
    assert cli("parse", path, "-m", model, "-o", path, "--beam-size", 4) == (0, "", "")
    expected = text.replace("0\tx", "2\tnsubj").replace("1\ty", "0\troot")
    assert path.read_bytes().decode() == expected


@pytest.mark.slow
def test_token_input_produces_json_lines(cli, tmp_path):
    params = load_config_with(tmp_path, "trees", "tags:: null, trainer+: { num_epochs: 1 }")
    model = train_archive(params, tmp_path / "run")
    (tmp_path / "text").write_bytes("\ufeff小猫 喝 茶\r\n\r\n好\r\n".encode())
    _, output, _ = cli("parse", tmp_path / "text", "-m", model, "--tokens", "--json")
    expected = xparse.load(model).parse([["小猫", "喝", "茶"], ["好"]])
    assert [json.loads(line) for line in output.splitlines()] == [
        parse.to_json() for parse in expected
    ]
    assert "小猫" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("parse missing -m {trees}", "missing: No such file"),
        ("parse {clean} -m missing", "missing: no such archive"),
        ("parse {clean} -m {clean}", "not a model archive"),
        ("parse {clean} -m {directory}", "not a model archive"),
        ("parse {clean} -m {truncated}", "truncated"),
        ("parse {trees} -m {trees}", "model.tar.gz:1: not utf-8"),
        ("parse {clean} -m {trees} -o {directory}/no/out", "no such directory"),
        ("parse {clean} -m {trees} -o {directory}", "Is a directory"),
        ("parse {clean} -m {trees} --device gpu9", "cannot use device 'gpu9'"),
        ("parse {clean} -m {trees} --encoding utf9", "unknown encoding"),
        ("parse {clean} -m {trees} --encoding hex", "unknown encoding"),
        ("parse {clean} -m no:such", "no:such: no such archive"),
        ("parse {clean} -m {trees} --beam-size 201", "from 1 to 200"),
        ("parse {inputs} -o {directory}/out --device cuda:1", "CUDA_VISIBLE_DEVICES"),
        ("parse {clean} -m {trees} --tokens", "clean.conllu:1: this model needs UPOS tags"),
        ("parse {clean} -m {graphs} --beam-size 2", "for tree models"),
        ("score {inputs}/cycle.conllu {clean}", "cycle.conllu:4: words 1, 2 form a cycle"),
        ("score {inputs}/head-out-of-range.conllu {clean}", "range.conllu:4: head 9"),
        ("score {inputs}/empty.conllu {clean}", "is empty"),
        ("score {clean} {inputs}/cycle.conllu", "cycle.conllu:4: sentence 2 differs"),
        (
            "score {inputs}/unseen-label.conllu {inputs}/unparsed.conllu",
            ":1: no word in",
        ),
        ("score {clean} {clean} --plot {directory}/plot.txt", "image extension"),
        ("show {inputs}/head-out-of-range.conllu", "range.conllu:4: head 9"),
        ("convert {inputs}/gbk.conllu", "gbk.conllu:1: not utf-8"),
    ],
)
def test_invalid_arguments_print_one_error_line(arguments, message, archives, cli, tmp_path):
    content = archives["trees"].read_bytes()
    (tmp_path / "truncated").write_bytes(content[: len(content) // 2])
    paths = {"clean": CLEAN, "inputs": INPUTS, "directory": tmp_path}
    paths["truncated"] = tmp_path / "truncated"
    status, output, errors = cli(*(part.format(**paths, **archives) for part in arguments.split()))
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert message in errors


@pytest.mark.slow
def test_score_reports_breakdowns_bootstrap_and_plot(cli, tmp_path):
    system = tmp_path / "system"
    system.write_bytes(DEV["graphs"].read_bytes().replace(b"Agt", b"Pat"))
    arguments = ["score", DEV["graphs"], system, "--graphs", "--by-label", "--by-length"]
    arguments += ["--compare", DEV["graphs"], "--samples", 200, "--plot", tmp_path / "plot.png"]
    report = json.loads(cli(*arguments, "--json")[1])
    assert report["LF"] < report["UF"] == report["compared"]["LF"] == 100
    assert report["by_label"]["Agt"]["R"] == 0
    assert report["by_length"]["1-10"]["LF"] == report["LF"]
    assert report["bootstrap"]["LF"]["p"] < 0.05
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert f"{report['LF']:.2f}" in cli(*arguments)[1].split("\n")[1]


def test_table_aligns_columns_and_keeps_numeric_names_as_text():
    rows = {"1e3": {"count": 1200, "F": 5.0, "p": 0.05}, "007": {"count": 3, "F": 100.0, "p": 1.0}}
    assert format_table("", rows).split("\n") == [
        "     count       F       p",
        "1e3   1200    5.00  0.0500",
        "007      3  100.00  1.0000",
    ]


def test_check_lists_every_error_in_line_order(cli, tmp_path):
    parts = [str(build_tree([0, 3, 2, 5, 4])), "1\tshort\n2\trows\n\n", str(build_tree([0, 7, 8]))]
    (tmp_path / "file").write_bytes("".join(parts).encode())
    status, output, _ = cli("check", tmp_path / "file")
    lines = [line.split(":")[1] for line in output.split("\n") if line.startswith(str(tmp_path))]
    assert (status, lines) == (1, ["2", "4", "7", "8", "11", "12"])

    status, output, _ = cli("check", DEV["graphs"], "--graphs")
    assert status == 0
    assert output.endswith("no problems\n")
    assert ["sentences", "6", "100.00"] in [line.split() for line in output.split("\n")]


def test_convert_round_trips_in_place(cli, tmp_path):
    path = shutil.copy(DEV["graphs"], tmp_path / "file")
    for _ in range(2):
        cli("convert", path, "--to", "deps", "-o", path)
        assert "\t_\t_\t2:Datv|4:Agt\t" in path.read_text(encoding="utf-8")
    assert json.loads(cli("score", DEV["graphs"], path, "--graphs", "--json")[1])["LF"] == 100
    cli("convert", path, "-o", path)
    assert path.read_bytes() == DEV["graphs"].read_bytes()


def test_corrected_segmentation_keeps_id_and_text(cli, tmp_path):
    text, parsed, tokens = (tmp_path / name for name in ("text", "parsed", "tokens"))
    text.write_text("雨停了。我们去图书馆。", "utf-8")
    cli("parse", text, "--text", "--output", parsed)
    assert "would overwrite" in cli("convert", parsed, "--to", "tokens", "--output", parsed)[2]
    lines = cli("convert", parsed, "--to", "tokens")[1].split("\n")
    lines[6] = "我们去 图 书馆 。"
    tokens.write_text("\n".join(lines), "utf-8")
    _, corrected = parse_conll_text(cli("parse", tokens, "--tokens")[1])
    assert corrected.forms == ["我们去", "图", "书馆", "。"]
    assert str(corrected).startswith("# sent_id = 2\n# text = 我们去图书馆。\n")


def test_comments_stay_with_their_tokens_in_a_large_file(cli, tmp_path):
    sentence_ids = [f"{number:02000}" for number in range(300)]
    path = tmp_path / "tokens"
    path.write_text("".join(f"# sent_id = {key}\n好\n" for key in sentence_ids), "utf-8")
    parses = parse_conll_text(cli("parse", path, "--tokens")[1])
    assert [parse.get_comment("sent_id") for parse in parses] == sentence_ids


class ParsedPage(HTMLParser):
    """The tags of the page `html`, and its texts by CSS class."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.css_class = set(), {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.css_class = dict(attributes).get("class")

    def handle_data(self, data):
        self.texts.setdefault(self.css_class, []).append(data)

    def handle_endtag(self, tag):
        self.css_class = None


def test_page_escapes_input_text(cli):
    page = ParsedPage(cli("show", INPUTS / "odd-forms.conllu")[1])
    assert page.texts["form"] == ["40 000", "#", "_", "\u200b", "<b>&"]
    markup = parse_conll_text("# sent_id = <script>\n1\t<img>\t_\t<i>\t_\t_\t0\t</text><a>\t_\t_")
    assert ParsedPage(str(xparse.show(markup))).tags == page.tags


def test_differences_from_gold_are_highlighted():
    gold, system = (
        build_graph("他=2:Agt,3:Exp 去=0:Root 玩=2:ePurp"),
        build_graph("他=2:Agt 去=0:Root 玩=2:eSucc"),
    )
    texts = ParsedPage(xparse.show(system, gold=gold)._repr_html_()).texts
    assert sorted(texts["label plain"]) == ["Agt", "Root"]
    assert sorted(texts["label gold-only"]) == ["Exp", "ePurp"]
    assert texts["label system-only"] == ["eSucc"]


@pytest.mark.slow
def test_commands_without_a_model_never_import_torch():
    script = f"""
import sys
from xparse.commands.main import main
for command in ["check"], ["convert"], ["show"], ["score", {str(CLEAN)!r}]:
    assert main([*command, {str(CLEAN)!r}]) == 0
assert not {{"torch", "allennlp", "numpy"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
