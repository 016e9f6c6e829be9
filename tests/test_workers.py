"""One input in chunks and in worker processes."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count, islice, repeat

import psutil
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.helpers import DEV, FIXTURES, build_tree
from xparse.io.reading import poll_items, split_lines
from xparse.pipeline.results import ParseOptions
from xparse.processing import rendering
from xparse.processing.chunks import InputOptions, split_chunks
from xparse.processing.streams import StreamParser
from xparse.processing.workers import Crash, Worker, WorkerPool

LINES = [
    f'第{number}只小猫说："我喝牛奶。\n她笑了。"{"好，" * (number % 7)}再见。\n'
    for number in range(60)
]
FRAGMENTS = ['"', "＂", "'", "。", "他说：", "天黑了", " ", "a", "\u200b", "\n", "\n", "\r\n"]


@pytest.fixture
def parse_file(cli, built_in, tmp_path, monkeypatch):
    """Return a function that runs `xparse parse` on a text, in chunks of a few lines."""

    def run_command(text, *options):
        (tmp_path / "input").write_bytes(text.encode(errors="surrogateescape"))
        return cli("parse", "input", *options)

    monkeypatch.setattr("xparse.load", lambda *_, **__: built_in)
    monkeypatch.setattr("xparse.processing.streams._BATCHES_PER_CHUNK", 0.25)
    monkeypatch.chdir(tmp_path)
    return run_command


@pytest.fixture
def started_workers(monkeypatch):
    """The set of the Workers that have been started."""
    workers, start = set(), Worker.start
    monkeypatch.setattr(Worker, "start", lambda worker: workers.add(worker) or start(worker))
    return workers


@pytest.mark.slow
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join), st.booleans())
@example('他说："好。\n\n天黑了。"她笑了。\n走。"好。\n', False)
@example('他说："天黑了\n天黑了天黑了。\n\n天黑了。"她笑了。\n', True)
def test_chunked_text_has_the_parses_of_the_whole_text(built_in, text, wrapped):
    renderer = rendering.Renderer(ParseOptions(), rendering.format_conll_with_offsets)
    stream_parser = StreamParser(built_in, renderer, InputOptions("text", wrapped=wrapped), "text")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("xparse.processing.streams._BATCHES_PER_CHUNK", 0.002)  # one record
        actual = b"".join(part.content for part in stream_parser.parse_lines(split_lines(text)))
    parses = built_in.parse_text(text, wrapped=wrapped, confidence=False)
    assert actual.decode() == "".join(map(renderer.format_parse, parses))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("".join(LINES), "--text --offsets --confidence --enhanced"),
        ("".join(LINES[:20]), "--text --k-best 2"),
        ("".join(LINES), "--text --wrapped --json"),
        ("".join(f"{json.dumps({'text': line})}\n\n" for line in LINES), "--jsonl"),
        ("小猫 喝 牛奶\n\n她 笑 了\n" * 40, "--tokens"),
        (DEV["trees"].read_text(encoding="utf-8") * 5, ""),
    ],
    ids=lambda value: value if value.startswith("--") else "",
)
def test_workers_produce_the_output_of_one_process(text, options, parse_file, started_workers):
    expected = parse_file(text, *options.split(), "--workers", 1)
    assert "root" in expected[1]
    assert not started_workers
    assert parse_file(text, *options.split(), "--workers", 3) == expected
    assert len(started_workers) > 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["text", "encoder"])
def test_workers_run_a_model_on_torch(name, cli, tmp_path, monkeypatch, started_workers):
    monkeypatch.setattr("xparse.processing.streams._BATCHES_PER_CHUNK", 0.04)
    (tmp_path / "input").write_bytes(DEV["trees"].read_bytes() * 3)
    model = FIXTURES / "archives" / "format-1" / f"{name}.tar.gz"
    arguments = ["parse", tmp_path / "input", "-m", model, "--workers"]
    status, output, errors = cli(*arguments, 2)
    assert (status, errors, len(started_workers)) == (0, "", 2)
    assert output == cli(*arguments, 1)[1]


def test_small_input_starts_no_worker(parse_file, started_workers):
    assert parse_file("小猫喝茶。\n她笑了。\n", "--text", "--workers", 4)[0] == 0
    assert not started_workers


@pytest.mark.slow
def test_very_long_line_is_output_in_parts_in_order(parse_file, monkeypatch):
    text = "".join([*LINES[:9], "小猫喝牛奶。" * 60 + "\n", *LINES[:9]])
    expected = parse_file(text, "--text", "--workers", 1)
    monkeypatch.setattr("xparse.processing.streams._MAX_WORKER_CHUNK_SIZE", 300)
    monkeypatch.setattr("xparse.processing.streams.WINDOW_WORDS", 20)
    assert parse_file(text, "--text", "--workers", 2) == expected


@pytest.mark.slow
@pytest.mark.parametrize("worker_count", [1, 2])
@pytest.mark.parametrize(
    ("row", "message"), [("1\t猫\n", "expected 8 or 10 columns"), ("\udcff\n", "not utf-8")]
)
def test_late_error_has_its_line_and_follows_the_earlier_parses(
    row, message, worker_count, parse_file, monkeypatch
):
    monkeypatch.setattr("xparse.commands.model_input._PREVALIDATED_LINE_COUNT", 1)
    valid = str(build_tree([2, 0])) * 200
    status, output, errors = parse_file(f"{valid}{row}\n{valid}{row}", "--workers", worker_count)
    assert (status, output.count("\n\n")) == (1, 200)
    assert errors.startswith(f"xparse: input:601: {message}")


@pytest.mark.slow
def test_chunk_whose_worker_always_dies_is_an_error(parse_file, tmp_path, monkeypatch):
    monkeypatch.setattr(StreamParser, "_list_outputs", lambda *_: os._exit(9))
    status, _, errors = parse_file("".join(LINES), "--text", "--workers", 2, "-o", "output")
    assert status == 1
    assert errors.startswith("xparse: input:1: ")
    assert errors.endswith("its worker crashed 4 times (exit code 9)\n")
    assert os.listdir(tmp_path) == ["input"]


@pytest.mark.parametrize("first_lines", [[], ["# comment\n"]])
def test_endless_input_that_is_not_conll_is_chunked(first_lines):
    lines = (line for group in (first_lines, repeat("小猫喝茶。\n")) for line in group)
    assert len(next(split_chunks(lines, InputOptions("conll"), 1)).lines) < 4000


def test_reading_ahead_is_bounded():
    numbers = count()
    items = poll_items(zip(numbers, repeat(1)), 10)
    assert [number for number, _ in islice(filter(None, items), 25)] == list(range(25))
    assert next(numbers) <= 25 + 2 * 10


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_pool_returns_results_in_order_and_survives_a_crash(start_method):
    tasks = ["__import__('time').sleep(0.2)", "1 + 1", "__import__('os')._exit(3)", "3"]
    with WorkerPool(Worker(eval, start_method) for _ in range(2)) as pool:
        for task in tasks:
            pool.submit_task(task)
        assert list(pool.collect_results()) == list(zip(tasks, [None, 2, Crash(3), 3], strict=True))
        pool.submit_task("1 / 0")
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            list(pool.collect_results())


@contextmanager
def open_busy_command(output_path):
    """Yield a command with two workers that reads an open pipe, and those workers."""
    command = [sys.executable, "-m", "xparse", "parse", "--text", "--workers", "2"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [*command, "-o", output_path],
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell may ignore it
        **pipes,
    ) as process:
        try:
            process.stdin.write("小猫在院子里喝牛奶。\n".encode() * 1000)
            process.stdin.flush()
            while len(workers := psutil.Process(process.pid).children()) < 2:
                assert process.poll() is None
                time.sleep(0.01)
            yield process, workers
        finally:
            process.kill()


@pytest.mark.slow
def test_killed_worker_is_replaced_and_output_needs_no_end_of_file():
    with open_busy_command("-") as (process, workers):
        workers[0].kill()
        ids = (line for line in process.stdout if line.startswith(b"# sent_id"))
        assert [int(line.split()[-1]) for line in islice(ids, 1000)] == list(range(1, 1001))
        assert process.communicate(timeout=60)[1] == b""
        assert process.returncode == 0


@pytest.mark.slow
def test_interrupt_stops_the_workers_and_leaves_no_file(tmp_path):
    with open_busy_command(tmp_path / "output") as (process, workers):
        os.killpg(process.pid, signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, b"")
    assert not any(worker.is_running() for worker in workers)
    assert not os.listdir(tmp_path)


@pytest.mark.slow
def test_workers_exit_when_their_parent_is_killed(tmp_path):
    with open_busy_command(tmp_path / "output") as (process, _):
        process.kill()
        # Each worker has the pipe of standard error open until it exits.
        assert process.communicate(timeout=60) == (b"", b"")
