"""Rebuild the word list of `--whole-words` from CC-CEDICT."""

import argparse
from pathlib import Path

import regex

from xparse.analysis.whole_words import MAX_WORD_LENGTH
from xparse.builtin import WORD_LIST
from xparse.text.normalization import normalize_script

_ENTRY = regex.compile(rf"(?P<traditional>\S+) (?P<simplified>\p{{Han}}{{2,{MAX_WORD_LENGTH}}}) \[")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dictionary", type=Path, help="CC-CEDICT's text file")
    words = set()
    for line in parser.parse_args().dictionary.read_text("utf-8").splitlines():
        entry = _ENTRY.match(line)
        # Most entries of four characters are phrases of two words, such as 经济增长.
        if entry and (len(entry["simplified"]) < MAX_WORD_LENGTH or "idiom" in line):
            words.update(map(normalize_script, entry.groups()))
    WORD_LIST.write_text("".join(f"{word}\n" for word in sorted(words)), encoding="utf-8")
    print(f"{WORD_LIST}: {len(words):,} words")


if __name__ == "__main__":
    main()
