"""Time one model on raw text through each public interface, and print a Markdown table."""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from more_itertools import divide

from xparse.text.splitting import MAX_UNITS

_PREAMBLE = "import sys, xparse; model, text = sys.argv[1], open(sys.argv[2], encoding='utf-8'); "
_SCRIPTS = {
    "`parse_text`": "print(*xparse.load(model).parse_text(text.read()), sep='')",
    "`parse_texts`, a text a line": "[print(*doc) for doc in xparse.load(model).parse_texts(text)]",
    "spaCy's `nlp.pipe`": "import spacy; nlp = spacy.blank('zh'); "
    "nlp.add_pipe('xparse', config={'model': model}); [print(len(doc)) for doc in nlp.pipe(text)]",
}
# A small process starts each command, because a child's peak memory includes its parent's at fork.
_LAUNCHER = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1], shell=True, check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
_SHARD_COUNT = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a large file of Chinese text")
    parser.add_argument(
        "--model", default="builtin", help="a built-in model's name, or an archive's absolute path"
    )
    parser.add_argument("--rows", nargs="+", help="a word from each row's title (default: all)")
    parser.add_argument(
        "--scaling", action="store_true", help="time only `text`, and `text` repeated ten times"
    )
    args = parser.parse_args()

    text = args.text.read_text(encoding="utf-8")
    inputs = {f"{len(text):,} characters": text}
    if args.scaling:
        inputs[f"{10 * len(text):,} characters"] = text * 10
    else:
        inputs = {"One sentence": text[: text.index("。") + 1]} | inputs
        inputs[f"100 sentences of {MAX_UNITS} characters"] = build_longest_sentences(text, 100)

    print("| Seconds (peak MB) |", " | ".join(inputs), "|\n|---|" + "--:|" * len(inputs))
    for title, command in build_commands(shlex.quote(args.model)).items():
        if not args.rows or any(word in title for word in args.rows):
            cells = (measure_command(command, input_text) for input_text in inputs.values())
            print(f"| {title} |", " | ".join(cells), "|", flush=True)


def build_commands(model: str) -> dict[str, str]:
    """Return each row's shell command for the shell-quoted `model`."""
    python = shlex.quote(sys.executable)
    parse = f"{python} -m xparse parse --text --model {model}"
    return {
        "`xparse parse`": f"{parse} text",
        "`xparse parse`, piped": f"cat text | {parse}",
        "`xparse parse --jsonl`": f"{parse.replace('--text', '--jsonl', 1)} documents",
        f"`xparse parse`, {_SHARD_COUNT} files": f"{parse} shards --output parsed",
    } | {
        title: f"{python} -c {shlex.quote(_PREAMBLE + script)} {model} text"
        for title, script in _SCRIPTS.items()
    }


def measure_command(command: str, text: str) -> str:
    """Run `command` on `text`, and return its wall time and peak memory as a table cell.

    The memory is that of its largest process.
    """
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "text").write_text(text, encoding="utf-8")
        documents = (json.dumps({"text": line}, ensure_ascii=False) for line in text.splitlines())
        Path(directory, "documents").write_text("\n".join(documents), encoding="utf-8")
        Path(directory, "shards").mkdir()
        for index, lines in enumerate(divide(_SHARD_COUNT, text.splitlines(keepends=True))):
            Path(directory, "shards", str(index)).write_text("".join(lines), encoding="utf-8")
        start = time.perf_counter()
        peak_kb = subprocess.check_output([sys.executable, "-c", _LAUNCHER, command], cwd=directory)
        return f"{time.perf_counter() - start:.1f} ({int(peak_kb) / 1024:,.0f})"


def build_longest_sentences(text: str, count: int) -> str:
    """Return `count` lines that join the clauses of `text` into sentences of `MAX_UNITS`."""
    clauses = "".join(text.split()).translate(str.maketrans("。！？", "，，，"))
    starts = range(0, count * MAX_UNITS, MAX_UNITS)
    return "".join(f"{clauses[start : start + MAX_UNITS - 1]}。\n" for start in starts)


if __name__ == "__main__":
    main()
