"""`xparse parse --jsonl`: one JSON document a line in, one line out."""

import json
import subprocess
import sys

import pytest

import xparse
from tests.helpers import FIXTURES

TEXT = "小猫在院子里喝牛奶。她笑了。"


@pytest.fixture
def parse_documents(cli, built_in, tmp_path, monkeypatch):
    """Return a function from input lines and options to the status, the outputs and stderr."""

    def run_command(lines, *options):
        encoded = (line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines)
        (tmp_path / "input").write_bytes(b"\n".join(encoded))
        status, output, errors = cli("parse", "--jsonl", "input", *options)
        return status, list(map(json.loads, output.splitlines())), errors

    monkeypatch.setattr("xparse.load", lambda *_, **__: built_in)
    monkeypatch.chdir(tmp_path)
    return run_command


def to_json(parses):
    return json.loads(json.dumps([parse.to_json() for parse in parses]))


def test_each_document_keeps_its_keys_and_gets_its_sentences(parse_documents, built_in):
    documents = [
        {"id": 2**70, "text": TEXT, "meta": {"tags": ["a\u2028b", "\ud83d", None, 0.1]}},
        {"text": ""},
        {"text": " \n", "error": "the user's"},
        {"sentences": "replaced", "text": f"标题\r\n{TEXT}"},
    ]
    status, outputs, errors = parse_documents(documents)
    assert (status, errors) == (0, "")
    assert outputs == [
        document | {"sentences": to_json(built_in.parse_text(document["text"]))}
        for document in documents
    ]
    assert [len(output["sentences"]) for output in outputs] == [2, 0, 0, 3]
    for sentence in outputs[3]["sentences"]:
        substrings = [documents[3]["text"][start:end] for start, end in sentence["offsets"]]
        assert substrings == sentence["tokens"]


@pytest.mark.parametrize("options", [[], ["--wrapped"]])
def test_document_does_not_depend_on_the_previous_one(options, parse_documents):
    # In one text, the second line would close the quotation, or continue the paragraph.
    documents = [{"text": '他慢慢地对大家说："我们走吧'}, {"text": '天黑了。"她笑了。'}]
    separate = [parse_documents([document], *options)[1][0] for document in documents]
    assert parse_documents(documents, *options)[1] == separate


@pytest.mark.parametrize(
    ("line", "kept", "message"),
    [
        (b"", {}, "blank line"),
        (b'{"text": "a"', {}, "not JSON at offset 12"),
        (b'"text"', {}, "expected a JSON object"),
        (b'{"id": 1, "sentences": []}', {"id": 1}, "expected a JSON object"),
        (b'{"text": 5, "error": 0}', {"text": 5}, "must be a string"),
        (b'{"text": "a\\u0000"}', {"text": "a\0"}, "U+0000 at offset 1"),
        (b'{"text": "\\ud83d"}', {"text": "\ud83d"}, "U+D83D at offset 0"),
        (b'{"id": 1, "text": "\xff"}', {"id": 1, "text": "\ufffd"}, "not utf-8 text"),
        (b"\xff\r\0", {}, "not utf-8 text"),
        (b'{"text": "a", "n": 1e999}', {}, "too large"),
        (b'{"text": "a", "n": ' + b"9" * 5000 + b"}", {}, "too large"),
        (b"[" * 1_000_000, {}, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_line_gets_an_error_at_its_position(line, kept, message, parse_documents):
    status, [before, invalid, after], errors = parse_documents(
        [{"text": TEXT}, line, {"text": TEXT}]
    )
    assert status == 1
    assert before == after
    assert len(after["sentences"]) == 2
    assert errors == f"xparse: input:2: {invalid['error']}\n"
    assert message in invalid.pop("error")
    assert invalid == kept


def test_output_file_is_written_despite_invalid_lines(parse_documents, tmp_path):
    status, _, errors = parse_documents([[], {"text": TEXT}, []], "-o", "output")
    assert status == 1
    assert errors.startswith("xparse: input:1: ")
    assert errors.endswith("(of 2 invalid lines)\n")
    assert (tmp_path / "output").read_bytes().count(b"\n") == 3


def test_byte_order_mark_crlf_and_other_encodings_are_read(parse_documents):
    line = json.dumps({"text": TEXT}, ensure_ascii=False)
    expected = parse_documents([{"text": TEXT}] * 2)
    assert parse_documents([f"\ufeff{line}\r".encode()] * 2) == expected
    assert parse_documents([line.encode("gbk")] * 2, "--encoding", "gbk") == expected


def test_parse_options_apply_to_documents(parse_documents, built_in, tmp_path):
    text = "学 生们在图书馆阅读小说。"
    (tmp_path / "words").write_text("阅读小说\n", encoding="utf-8")
    options = [
        "--ignore-spaces",
        "--whole-words",
        "--enhanced",
        "--k-best",
        "2",
        "--dictionary",
        "words",
    ]
    [output] = parse_documents([{"text": text}], *options)[1]
    expected = built_in.parse_text(
        text, ignore_spaces=True, whole_words=True, enhanced=True, k_best=2, dictionary="words"
    )
    assert output["sentences"] == to_json(expected)
    assert "--tokens" in parse_documents([], "--tokens")[2]


def test_model_without_a_tagger_is_rejected(cli, tmp_path):
    (tmp_path / "input").write_text('{"text": "好"}', encoding="utf-8")
    model = FIXTURES / "archives" / "export-1" / "trees.tar.gz"
    status, output, errors = cli("parse", "--jsonl", tmp_path / "input", "-m", model)
    assert (status, output) == (1, "")
    assert "raw text needs a tagger" in errors


@pytest.mark.slow
def test_pipe_gets_one_reply_for_each_line_before_end_of_file():
    command = ["timeout", "120", sys.executable, "-m", "xparse", "parse", "--jsonl"]
    lines = {b"\n": "error", json.dumps({"text": TEXT}).encode() + b"\n": "sentences"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for line, key in [*lines.items(), (b"\xff\n", "error"), *lines.items()]:
            process.stdin.write(line)
            process.stdin.flush()
            assert key in json.loads(process.stdout.readline())
        process.stdin.close()
        assert process.stdout.read() == b""
        assert process.wait() == 1


def test_version_option_prints_the_package_version(cli, capfd):
    with pytest.raises(SystemExit, match="0"):
        cli("--version")
    assert capfd.readouterr().out == f"xparse {xparse.__version__}\n"
