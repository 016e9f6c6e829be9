"""Rebuild xparse/text/script_table.txt from OpenCC (`pip install opencc==1.4.2`).

Saved models depend on this table, and other OpenCC releases map some characters differently.
"""

import argparse
import sys
import unicodedata
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

OPENCC_VERSION = "1.4.2"
TABLE_PATH = Path(__file__).parents[1] / "xparse/text/script_table.txt"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if version("opencc") != OPENCC_VERSION:
        sys.exit(f"expected opencc {OPENCC_VERSION}, got {version('opencc')}")
    TABLE_PATH.write_text("".join(generate_rows()), encoding="utf-8", newline="\n")


def generate_rows() -> Iterator[str]:
    """Yield `character<TAB>simplified` for each character that OpenCC converts in isolation."""
    import opencc  # not a dependency of xparse, so `--help` must work without it

    standard, *regional = (opencc.OpenCC(name) for name in ("t2s", "tw2s", "hk2s"))
    for character in map(chr, range(sys.maxunicode + 1)):
        if unicodedata.category(character) != "Lo":
            continue
        # The regional tables would also change simplified characters, such as 么.
        for converter in [standard] if character.encode("gb2312", "ignore") else regional:
            if (simplified := converter.convert(character)) != character:
                yield f"{character}\t{simplified}\n"
                break


if __name__ == "__main__":
    main()
