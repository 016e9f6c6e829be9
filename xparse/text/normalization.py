"""Normalization of invisible characters, character width, CJK radicals and Chinese scripts."""

import functools
import unicodedata
from pathlib import Path

import regex

# Terminal escape sequences, format characters and control characters. A joiner or a tag inside an
# emoji, and a variation selector after its base, change the rendering and so are not matched.
INVISIBLE = regex.compile(
    r"""
      (?: \p{Extended_Pictographic} \p{GCB=Extend}* (?:\u200d(?=\p{Extended_Pictographic}))?
        | (?<=[^\s\p{DI}\p{Cc}]) \p{Variation_Selector} ) (*SKIP)(*FAIL)
    | \x1b \[ [0-?]* [!-/]* [@-~]               # CSI, such as a colour code
    | \x1b \] [!-~]* (?: \x07 | \x1b\\ )        # OSC, such as a hyperlink
    | \x1b [()] [0-~]                           # character set selection
    | [[\p{DI}\p{Cc}]--[\s\x1c-\x1f]]
    """,
    regex.VERBOSE | regex.VERSION1,
)
_MAYBE_INVISIBLE = regex.compile(r"[\p{DI}\p{Cc}]")

# One step of decomposition. NFKC would make two characters of U+FFE3, and shift later offsets.
_HALF_WIDTH_TABLE = {
    code_point: int(decomposition.removeprefix("<wide>"), 16)
    for code_point in range(0xFF00, 0xFFF0)
    if (decomposition := unicodedata.decomposition(chr(code_point))).startswith("<wide>")
}
# Chinese punctuation is full-width, so punctuation is converted only inside a full-width word.
_FULL_WIDTH_TEXT = regex.compile(
    r"""
      [\p{dt=wide}--[\p{Term}\p{Ps}\p{Pe}\s]]+
    | (?<=[\p{dt=wide}&&\p{Alnum}]) [\p{dt=wide}&&\p{Term}] (?=[\p{dt=wide}&&[\p{Alnum}／]])
    | (?<=\d) ． (?=\d)
    """,
    regex.VERBOSE | regex.VERSION1,
)
_MAYBE_FULL_WIDTH = regex.compile(r"[[\p{dt=wide}--[\p{Term}\p{Ps}\p{Pe}\s]]．]", regex.VERSION1)

# Unicode's Equivalent_Unified_Ideograph property for the CJK Radicals Supplement, in code point
# order. U+2E80 and U+2E9A have no value. Kangxi radicals have compatibility decompositions.
_SUPPLEMENT_IDEOGRAPHS = (
    "厂乛乚乙亻冂𠘨刀刂卜㔾小小兀尣尢𡯂巳幺彑彐忄心扌攵旡日月歺母民氵氺灬爫爫丬牛"
    "犭王𤴔目示礻𥫗糹纟罓罒㓁冗𦉫羊𦍌𦍋耂肀聿肉𦥑艹艹艹虎衤覀西见角𧢲讠贝𧾷车辶辶"
    "辶邑钅長镸长门𨸏阝雨青韦页风飞食𩙿飠饣𩠐马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙龜亀龟"
)
_RADICAL_TABLE = dict(
    zip([*range(0x2E81, 0x2E9A), *range(0x2E9B, 0x2EF4)], _SUPPLEMENT_IDEOGRAPHS, strict=True)
) | {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0x2F00, 0x2FD6)}
_ANY_RADICAL = regex.compile(r"[\u2e81-\u2fd5]")

# The script table omits these variants. The two scripts distribute the uses of 著 and 着, and of
# the others, differently. Chinese encoders represent corner quotes better than curly quotes.
_VARIANTS = dict(zip("著牠妳藉瞭砲“”‘’", "着它你借了炮「」『』", strict=True))
_FULL_WIDTH_PUNCTUATION = dict(zip(",?!:;()~", "，？！：；（）～", strict=True))


def find_invisible_indices(text: str) -> list[int]:
    """Return the indices of the invisible characters in `text`."""
    if not _MAYBE_INVISIBLE.search(text):
        return []
    return [index for match in INVISIBLE.finditer(text) for index in range(*match.span())]


def remove_invisible(form: str) -> str:
    """Return `form` without invisible characters, or unchanged if all are invisible."""
    return form if form.isprintable() else INVISIBLE.sub("", form) or form


def to_half_width(text: str) -> str:
    """Return `text`, at the same length, with half-width letters, digits and symbols."""
    if not _MAYBE_FULL_WIDTH.search(text):
        return text
    return _FULL_WIDTH_TEXT.sub(lambda match: match[0].translate(_HALF_WIDTH_TABLE), text)


def unify_radicals(text: str) -> str:
    """Return `text` with each CJK radical replaced by its unified ideograph, one for one."""
    return text.translate(_RADICAL_TABLE) if _ANY_RADICAL.search(text) else text


@functools.lru_cache(maxsize=2**16)
def normalize_script(form: str) -> str:
    """Return `form` in simplified script, with half-width alphanumerics and full-width punctuation.

    Each character is converted independently, so the result does not depend on the context.
    """
    normalized = unicodedata.normalize("NFKC", unify_radicals(form))
    return _FULL_WIDTH_PUNCTUATION.get(normalized) or normalized.translate(_load_script_table())


@functools.cache
def _load_script_table() -> dict[int, str]:
    """Return the `str.translate` table to simplified characters, `_VARIANTS` included."""
    rows = Path(__file__).with_name("script_table.txt").read_text("utf-8").splitlines()
    table = {source: _VARIANTS.get(target, target) for source, target in map(str.split, rows)}
    return str.maketrans(_VARIANTS | table)
