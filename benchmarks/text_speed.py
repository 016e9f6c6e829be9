"""Time `xparse parse` beside spaCy on raw text, on the same cores: words, tags, tree, entities."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.environments import install_peer
from benchmarks.measuring import ROOT

COLUMNS = ["Cores", "Characters a second", "Ratio", "Seconds to the first parse", "Peak MB"]
# Arguments: the pipeline's directory, and the input file.
_SPACY_SCRIPT = """
import multiprocessing, os, sys, spacy
multiprocessing.set_start_method("fork")
pipeline, process_count = spacy.load(sys.argv[1]), len(os.sched_getaffinity(0))
lines = open(sys.argv[2], encoding="utf-8").read().splitlines()
for doc in pipeline.pipe(lines, n_process=min(process_count, len(lines))):
    rows = (f"{t.i} {t} {t.pos_} {t.tag_} {t.head.i} {t.dep_} {t.ent_type_}" for t in doc)
    print("\\n".join(rows))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a large file of Chinese text, a paragraph a line")
    parser.add_argument("spacy_model", type=os.path.abspath, help="a spaCy pipeline's directory")
    parser.add_argument("--model", default="builtin", help="an archive, or a built-in model's name")
    parser.add_argument("--precisions", nargs="+", default=["fp32", "int8"])
    parser.add_argument("--cores", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3, help="each figure is their median")
    parser.add_argument("--environments", type=Path, default=ROOT / ".venv-peers")
    args = parser.parse_args()
    spacy_python = str(install_peer("spacy", args.environments.absolute()))
    # With -I, the peer cannot import the checkout's xparse, which is a spaCy plugin.
    commands = {"spaCy": [spacy_python, "-I", "-c", _SPACY_SCRIPT, args.spacy_model]}
    for precision in args.precisions:
        options = ["--text", "--model", args.model, "--precision", precision]
        commands[f"xparse, {precision}"] = [sys.executable, "-m", "xparse", "parse", *options]

    character_count, rounds = len(args.text.read_text("utf-8")), defaultdict(list)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as one_sentence:
        print("雨停了。", file=one_sentence, flush=True)
        for core_count in args.cores * args.rounds:  # interleaved, because a machine's speed drifts
            for title, command in commands.items():
                startup, _ = measure_process([*command, one_sentence.name], core_count)
                seconds, peak_mb = measure_process([*command, str(args.text)], core_count)
                speed = character_count / (seconds - startup)
                rounds[title, core_count].append((speed, startup, peak_mb))

    print(f"| System | {' | '.join(COLUMNS)} |\n|---|" + "--:|" * len(COLUMNS))
    for (title, core_count), results in rounds.items():
        speed, startup, peak_mb = map(statistics.median, zip(*results, strict=True))
        ratio = speed / statistics.median(result[0] for result in rounds["spaCy", core_count])
        cells = f"{core_count} | {speed:,.0f} | {ratio:.1f} | {startup:.2f} | {peak_mb:,.0f}"
        print(f"| {title} | {cells} |")


def measure_process(command: list[str], core_count: int) -> tuple[float, float]:
    """Run `command` on `core_count` cores. Return seconds, and its largest process's peak MB."""
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:core_count]))
    start = time.perf_counter()
    with subprocess.Popen(["taskset", "-c", cores, *command], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


if __name__ == "__main__":
    main()
