"""Merge public word lists into the word list of the built-in models' lexicon features."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import regex

# The word class of each group of jieba's tags. Any other tag is `other`.
_CLASS_BY_JIEBA_TAG = {
    tag: name
    for name, tags in {
        "noun": "n",
        "person": "nr nrt nrfg",
        "location": "ns",
        "organization": "nt j",
        "name": "nz",
        "verb": "v vn",
        "adjective": "a z b ad an",
        "adverb": "d c",
        "idiom": "i",
        "phrase": "l",
        "quantity": "m q mq t",
    }.items()
    for tag in tags.split()
}
# THUOCL's other lists are terms.
_CLASS_BY_THUOCL_LIST = {"diming": "location", "lishimingren": "person", "chengyu": "idiom"}
_CEDICT_ENTRY = regex.compile(r"\S+ (?P<word>\S+) \[(?P<initial>.)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lexicons", type=Path, help="has jieba.txt, cc-cedict.txt, thuocl/, ...")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    entries: dict[str, tuple[int, str]] = {}
    for word, frequency, word_class in iterate_entries(args.lexicons):
        entries.setdefault(word, (frequency, word_class))
    # CC-CEDICT is edited, and lists far fewer non-words than the others, so its words are marked.
    cedict_lines = (args.lexicons / "cc-cedict.txt").read_text("utf-8").splitlines()
    is_proper: dict[str, bool] = {}
    for entry in filter(None, map(_CEDICT_ENTRY.match, cedict_lines)):
        is_proper[entry["word"]] = is_proper.get(entry["word"], False) or entry["initial"].isupper()
    for word, proper in is_proper.items():
        frequency, word_class = entries.get(word, (0, "other"))
        entries[word] = frequency, word_class + ("+proper" if proper else "+common")
    lines = [f"{word} {frequency} {tag}\n" for word, (frequency, tag) in sorted(entries.items())]
    args.output.write_text("".join(lines), encoding="utf-8")
    print(f"{args.output}: {len(lines):,} words")


def iterate_entries(directory: Path) -> Iterator[tuple[str, int, str]]:
    """Yield the word, frequency and class of each entry in `directory`, the best list first."""
    for line in (directory / "jieba.txt").read_text("utf-8").splitlines():
        word, frequency, tag = line.split()
        yield word, int(frequency), _CLASS_BY_JIEBA_TAG.get(tag, "other")
    for path in sorted(directory.glob("thuocl/THUOCL_*.txt")):
        word_class = _CLASS_BY_THUOCL_LIST.get(path.stem.removeprefix("THUOCL_"), "term")
        for line in path.read_text("utf-8-sig").splitlines():
            if fields := line.split():
                yield fields[0], 0, word_class
    for line in (directory / "idioms.txt").read_text("utf-8-sig").splitlines():
        if regex.fullmatch(r"\p{Han}{4}", line):
            yield line, 0, "idiom"


if __name__ == "__main__":
    main()
