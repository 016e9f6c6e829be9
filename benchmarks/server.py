"""Load `xparse serve` with concurrent clients on loopback, beside `xparse parse --jsonl`."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import psutil
from more_itertools import distribute, flatten

_XPARSE = [sys.executable, "-m", "xparse"]
_LARGE_REQUEST_CHARACTERS = 50_000


class Reply(NamedTuple):
    seconds: float
    content: bytes | None  # None if the request failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="Chinese text; each line is one request")
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--requests", type=int, default=2000, help="in each round")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    os.environ.pop("OMP_NUM_THREADS", None)

    with open(args.text, encoding="utf-8") as file:
        lines = (line.strip() for line in file if line.strip())
        texts = list(islice(cycle(lines), args.requests))
    bodies = list(map(encode_document, texts))
    command_speed = measure_command(bodies, args.model)
    print(f"`xparse parse --jsonl`: {command_speed:,.0f} words a second, without its start-up\n")

    print("| Round | Words a second | Ratio | Failures | Median, ms | 99th percentile, ms | MB |")
    print("|---|" + "--:|" * 6)
    with open_server(args.model) as (process, port), ThreadPoolExecutor(args.clients) as pool:
        for round_number in range(1, args.rounds + 1):
            start, shares = time.perf_counter(), map(list, distribute(args.clients, bodies))
            replies = list(flatten(pool.map(lambda share: send_requests(port, share), shares)))
            seconds = time.perf_counter() - start
            contents = [reply.content for reply in replies if reply.content is not None]
            speed = sum(map(count_words, contents)) / seconds
            milliseconds = [1000 * reply.seconds for reply in replies]
            percentiles = statistics.quantiles(milliseconds, n=100, method="inclusive")
            print(
                f"| {round_number} | {speed:,.0f} | {speed / command_speed:.2f} "
                f"| {len(replies) - len(contents)} | {percentiles[49]:.0f} | {percentiles[98]:.0f} "
                f"| {measure_megabytes(process):.0f} |",
                flush=True,
            )

        large_text = "".join(islice(cycle("\n".join(texts)), _LARGE_REQUEST_CHARACTERS))
        large_result = pool.submit(send_requests, port, [encode_document(large_text)])
        replies = []
        while not large_result.done():
            replies += send_requests(port, bodies[:1])
        [large_reply] = large_result.result()
        slowest = 1000 * max(reply.seconds for reply in replies)
        failure_count = sum(reply.content is None for reply in [large_reply, *replies])
        print(
            f"\nDuring a request of {len(large_text):,} characters ({large_reply.seconds:.1f} s), "
            f"{len(replies)} small ones took at most {slowest:.0f} ms; "
            f"{failure_count} failed."
        )


def encode_document(text: str) -> bytes:
    return json.dumps({"text": text}, ensure_ascii=False).encode()


def count_words(content: bytes) -> int:
    return sum(len(sentence["tokens"]) for sentence in json.loads(content)["sentences"])


def measure_command(bodies: list[bytes], model: str) -> float:
    """Return the words a second of `--jsonl` on `bodies`, less the time for one document."""
    durations = []
    for documents in (bodies[:1], bodies[:1], bodies):  # the first run fills the page cache
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(b"\n".join(documents))
            start = time.perf_counter()
            output = subprocess.check_output([*_XPARSE, "parse", "--jsonl", file.name, "-m", model])
            durations.append(time.perf_counter() - start)
    return sum(map(count_words, output.splitlines()[1:])) / (durations[2] - durations[1])


@contextmanager
def open_server(model: str) -> Iterator[tuple[psutil.Process, int]]:
    """Yield the process and the port of a server of `model`."""
    command = [*_XPARSE, "serve", "--port", "0", "--model", model]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            assert process.stderr
            if "serving on" not in (line := process.stderr.readline()):
                sys.exit(line)
            port = int(line.rpartition(":")[2])
            send_requests(port, [encode_document("好。")])
            yield psutil.Process(process.pid), port
        finally:
            process.terminate()


def send_requests(port: int, bodies: list[bytes]) -> list[Reply]:
    """Send `bodies` to `port` one after another, on one connection."""
    replies = []
    with closing(HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        for body in bodies:
            start, content = time.perf_counter(), None
            try:
                connection.request("POST", "/parse", body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                content, status = response.read(), response.status
                content = content if status == 200 else None
            except OSError, HTTPException:
                connection.close()
            replies.append(Reply(time.perf_counter() - start, content))
    return replies


def measure_megabytes(process: psutil.Process) -> float:
    """Return the memory of `process` and its workers, with shared pages counted once (Linux)."""
    return sum(member.memory_full_info().pss for member in [process, *process.children()]) / 2**20


if __name__ == "__main__":
    main()
