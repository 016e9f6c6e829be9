"""`xparse parse` on a directory of files."""

import json
import os
import pickle
import stat
import subprocess
import sys
import threading
import time
from contextlib import nullcontext
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import psutil
import pytest

import xparse
from tests.helpers import DEV, INPUTS, run_module
from xparse.commands.model_input import read_input_lines
from xparse.processing.streams import StreamParser

pytestmark = pytest.mark.slow


def find_busy_workers(process):
    """Yield the descendants of `process` that have a temporary output file open."""
    for child in psutil.Process(process.pid).children(recursive=True):
        try:
            if any(".xparse-drafts" in file.path for file in child.open_files()):
                yield child
        except psutil.Error:
            continue


def test_killed_worker_is_retried_and_rerun_skips_unchanged_inputs(archives, cli, tmp_path):
    input_directory, output_directory = tmp_path / "in", tmp_path / "out"
    (input_directory / "more").mkdir(parents=True)
    names = ["a.conllu", "b.conllu", "more/a.conllu"]
    for copy_count, name in enumerate(names, start=50):
        (input_directory / name).write_bytes(DEV["trees"].read_bytes() * copy_count)
    (input_directory / "bad.conllu").write_text("1\t猫\n", encoding="utf-8")
    arguments = ["parse", input_directory, "--model", archives["trees"], "--workers", 1]
    arguments += ["--output", output_directory]
    command = [sys.executable, "-m", "xparse", *map(str, arguments)]

    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while not (worker := next(find_busy_workers(process), None)):
            assert process.poll() is None, process.stderr.read().decode()
            time.sleep(0.01)
        worker.kill()
        errors = process.communicate(timeout=200)[1].decode()
    [error] = [line for line in errors.splitlines() if line.startswith("xparse: ")]
    assert process.returncode == 1
    assert "bad.conllu:1" in error
    assert "Traceback" not in errors

    def get_modification_times():
        files = (path for path in output_directory.rglob("*") if path.is_file())
        return {str(path.relative_to(output_directory)): path.stat().st_mtime_ns for path in files}

    parser, before = xparse.load(archives["trees"]), get_modification_times()
    assert sorted(before) == [".xparse-inputs.json", ".xparse.json", *names]
    for name in names:
        parses = parser.parse(xparse.read_conll(input_directory / name))
        assert (output_directory / name).read_text(encoding="utf-8") == "".join(map(str, parses))

    for name in ("bad.conllu", "b.conllu"):
        (input_directory / name).write_bytes((INPUTS / "clean.conllu").read_bytes())
        os.utime(input_directory / name, (0, 0))
    result = run_module("xparse", *arguments)
    assert (result.returncode, result.stderr.count(b"\n")) == (0, 1)
    changed = {
        name for name, mtime in get_modification_times().items() if before.get(name) != mtime
    }
    records = {".xparse.json", ".xparse-inputs.json", ".xparse-stale/1/b.conllu.stale"}
    assert changed == records | {"bad.conllu", "b.conllu"}
    assert "another confidence" in cli(*arguments, "--confidence")[2]


def test_overlapping_or_foreign_output_directory_is_rejected(cli, tmp_path):
    for name in ("in", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text("小猫喝茶。", encoding="utf-8")
    messages = {"in": "must not overlap", "in/out": "must not overlap", "other": "did not write"}
    for name, message in messages.items():
        status, _, errors = cli("parse", "--text", tmp_path / "in", "-o", tmp_path / name)
        assert status == 1
        assert message in errors
    assert "--output must be a directory" in cli("parse", tmp_path / "in")[2]


@pytest.fixture
def parse_corpus(cli, built_in, tmp_path, monkeypatch):
    """Return a function that parses `corpus` into `parsed`."""
    monkeypatch.setattr("xparse.load", lambda *_, **__: built_in)
    monkeypatch.chdir(tmp_path)
    original_umask = os.umask(0o022)
    yield lambda *options: cli("parse", "corpus", "--text", "--output", "parsed", *options)
    os.umask(original_umask)


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content, encoding="utf-8")


def read_texts(directory, pattern="*.conllu"):
    """Return the text of each matching CoNLL-U file under `directory`, by relative path."""
    return {
        str(path.relative_to(directory)): "".join(next(iter(xparse.read_conll(path))).forms)
        for path in directory.rglob(pattern)
    }


def test_replaced_input_directory_is_reparsed_and_stale_outputs_are_kept(parse_corpus, tmp_path):
    write_files(tmp_path / "new", {"changed": "他来了。", "same": "好。"})
    write_files(tmp_path / "corpus", {"changed": "你来了。", "same": "好。", "sub/gone": "走。"})
    assert parse_corpus() == (0, "", "")
    output = tmp_path / "parsed"
    write_files(output, {"notes": "the user's"})
    inode = (output / "same.conllu").stat().st_ino
    os.rename("corpus", "old")
    os.rename("new", "corpus")

    status, _, errors = parse_corpus()
    assert status == 0
    assert f"(2) moved to {output / '.xparse-stale' / '1'}" in errors
    assert read_texts(output) == {"changed.conllu": "他来了。", "same.conllu": "好。"}
    assert read_texts(output / ".xparse-stale" / "1", "*.stale") == {
        "changed.conllu.stale": "你来了。",
        "sub/gone.conllu.stale": "走。",
    }
    assert (output / "same.conllu").stat().st_ino == inode
    assert (output / "notes").exists()
    assert not (output / "sub").exists()
    assert parse_corpus() == (0, "", "")


def test_input_that_becomes_invalid_leaves_no_output(parse_corpus, tmp_path):
    write_files(tmp_path / "corpus", {"a": "好。"})
    parse_corpus()
    (tmp_path / "corpus" / "a").write_bytes(b"\xff")
    assert [parse_corpus()[0], parse_corpus()[0]] == [1, 1]
    assert read_texts(tmp_path / "parsed") == {}


def test_input_that_changes_during_the_run_gets_no_output(parse_corpus, tmp_path, monkeypatch):
    write_files(tmp_path / "corpus", {"a": "好。"})
    monkeypatch.setattr(
        "xparse.commands.parse._FileParser.parse_file", lambda _, path, __: path.write_bytes(b"new")
    )
    assert "a: changed during the run" in parse_corpus()[2]
    assert read_texts(tmp_path / "parsed") == {}


def test_output_directory_without_a_manifest_is_reparsed(parse_corpus, tmp_path):
    write_files(tmp_path / "corpus", {"a": "好。"})
    parse_corpus()
    settings = json.loads((tmp_path / "parsed" / ".xparse.json").read_bytes())
    del settings["ignore_spaces"]
    write_files(tmp_path, {"parsed/.xparse.json": json.dumps(settings), "corpus/a": "走。"})
    os.remove("parsed/.xparse-inputs.json")
    assert "another ignore_spaces" in parse_corpus("--ignore-spaces")[2]
    assert parse_corpus()[0] == 0
    assert read_texts(tmp_path / "parsed") == {"a.conllu": "走。"}


def test_symbolic_links_are_followed_and_bad_entries_reported(parse_corpus, tmp_path):
    write_files(tmp_path, {"corpus/a": "好。", "elsewhere/b": "走。"})
    os.symlink("../elsewhere", "corpus/linked")
    os.symlink("../corpus", "elsewhere/back")
    os.symlink("missing", "corpus/broken")
    os.symlink("../parsed", "corpus/output")
    os.mkfifo("corpus/pipe")
    os.mkdir("parsed")
    status, _, errors = parse_corpus()
    assert status == 1
    assert errors.replace(f"xparse: {tmp_path}/corpus/", "").splitlines() == [
        "broken: broken symbolic link to missing",
        f"linked/back: symbolic link cycle through {tmp_path / 'corpus'}",
        "output: symbolic link overlaps the output directory",
        "pipe: not a regular file",
    ]
    assert read_texts(tmp_path / "parsed") == {"a.conllu": "好。", "linked/b.conllu": "走。"}


def test_outputs_have_no_wider_permissions_than_inputs(parse_corpus, tmp_path):
    def get_modes(*names):
        return [stat.S_IMODE(os.stat(f"parsed/{name}").st_mode) for name in names]

    write_files(tmp_path / "corpus", dict.fromkeys(["private", "public", "sub/a"], "好。"))
    os.chmod("corpus/private", 0o600)
    os.chmod("corpus/sub", 0o700)
    os.chmod("corpus", 0o750)
    assert parse_corpus()[0] == 0
    assert get_modes("private.conllu", "public.conllu", "sub", ".") == [0o600, 0o644, 0o700, 0o750]
    assert get_modes(".xparse-inputs.json") == [0o600]
    os.chmod("corpus/public", 0o640)
    assert parse_corpus()[0] == 0
    assert get_modes("public.conllu") == [0o640]


def test_dictionary_from_a_fifo_applies_to_every_file(parse_corpus, tmp_path):
    write_files(tmp_path / "corpus", dict.fromkeys("ab", "学生们在图书馆阅读小说。"))
    os.mkfifo("words")
    threading.Thread(
        target=write_files, args=(tmp_path, {"words": "图书馆\n"}), daemon=True
    ).start()
    assert parse_corpus("--dictionary", "words") == (0, "", "")
    for name in "ab":
        [parse] = xparse.read_conll(f"parsed/{name}.conllu")
        assert "图书馆" in parse.forms


def test_dictionary_error_names_the_original_file_once(parse_corpus, tmp_path):
    write_files(tmp_path / "corpus", dict.fromkeys("ab", "好。"))
    (tmp_path / "words").write_bytes(b"\xff")
    [error] = parse_corpus("--dictionary", "words")[2].splitlines()
    assert error.startswith("xparse: words:1: ")


def test_file_whose_worker_always_dies_is_reported_and_others_are_parsed(
    parse_corpus, tmp_path, monkeypatch
):
    def read_or_exit(path, args):
        return os._exit(9) if path.name == "fatal" else read_input_lines(path, args)

    monkeypatch.setattr("xparse.commands.parse.read_input_lines", read_or_exit)
    write_files(tmp_path / "corpus", {"fatal": "他来了。", "a": "好。"})
    status, _, errors = parse_corpus()
    assert status == 1
    assert errors.endswith("fatal: its worker crashed 4 times (exit code 9)\n")
    assert read_texts(tmp_path / "parsed") == {"a.conllu": "好。"}


def test_large_file_is_shared_among_workers(parse_corpus, cli, tmp_path, monkeypatch):
    worker_counts = []

    def record_worker_count(self, lines, worker_count, **options):
        worker_counts.append(worker_count)  # visible here only for a call in this process
        return parse_lines(self, lines, worker_count, **options)

    parse_lines = StreamParser.parse_lines
    monkeypatch.setattr(StreamParser, "parse_lines", record_worker_count)
    monkeypatch.setattr("xparse.commands.parse._MIN_SHARED_FILE_BYTES", 1000)
    monkeypatch.setattr("xparse.processing.streams._BATCHES_PER_CHUNK", 1)
    write_files(tmp_path / "corpus", {"large": "小猫在院子里喝牛奶。\n" * 100, "small": "好。"})
    assert parse_corpus("--workers", 2) == (0, "", "")
    assert worker_counts == [2]
    for name in ("large", "small"):
        expected = cli("parse", "--text", f"corpus/{name}")[1]
        assert (tmp_path / "parsed" / f"{name}.conllu").read_text(encoding="utf-8") == expected


def test_documents_keep_their_file_name_and_invalid_lines(parse_corpus, tmp_path):
    write_files(tmp_path / "corpus", {"a.jsonl": '{"text": "好。"}\n[]\n'})
    status, _, errors = parse_corpus("--jsonl")
    assert status == 1
    assert "a.jsonl:2: expected a JSON object" in errors
    lines = (tmp_path / "parsed" / "a.jsonl").read_bytes().splitlines()
    assert [list(json.loads(line)) for line in lines] == [["text", "sentences"], ["error"]]


@pytest.fixture
def ray(monkeypatch):
    """A mock of the `ray` module that runs tasks in this process, with their arguments pickled."""

    def create_task(function):
        return SimpleNamespace(remote=lambda *args: function(*pickle.loads(pickle.dumps(args))))

    module = ModuleType("ray")
    module.__spec__ = ModuleSpec("ray", None)
    module.init = lambda *_, **__: nullcontext()
    module.remote = lambda **_: create_task
    module.put = module.get = lambda value: value
    monkeypatch.setitem(sys.modules, "ray", module)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    return module


def test_cluster_tasks_get_the_options_and_the_dictionary(ray, parse_corpus, tmp_path):
    write_files(tmp_path, {"corpus/a": "学生们在图书馆阅读小说。", "words": "阅读小说\n"})
    assert parse_corpus("--address", "mock", "--dictionary", "words", "--offsets") == (0, "", "")
    [parse] = xparse.read_conll("parsed/a.conllu")
    assert parse.words[-2].form == "阅读小说"
    assert "TokenRange=7:11" in parse.words[-2].misc


def test_cluster_connection_errors_are_one_line(ray, parse_corpus, tmp_path):
    def raise_timeout(*_, **__):
        raise Exception("The current node timed out\nduring startup.")

    ray.init = raise_timeout
    write_files(tmp_path / "corpus", {"a": "好。"})
    assert parse_corpus("--address", "mock") == (
        1,
        "",
        "xparse: could not connect to Ray at mock: The current node timed out during startup.\n",
    )
    assert "must name a running cluster" in parse_corpus("--address", "local")[2]
