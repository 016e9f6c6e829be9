"""Units: the atomic tokens of raw text, which never contain a word boundary."""

import functools
import unicodedata
from itertools import chain

import regex

from xparse.text.normalization import remove_invisible, to_half_width, unify_radicals

ADDRESS = r"""
      (?i:(?:https?|ftp)://|www\.) [!#-;=?-~]* [-\dA-Za-z/=#_~%&+]       # a URL
    | [\dA-Za-z][-\dA-Za-z._%+]{0,63} @ [-\dA-Za-z]+ (?:\.[-\dA-Za-z]+)+  # a mail address
"""
_LETTER = r"[\p{Latin}\p{Greek}\p{Cyrillic}]"
# Superscripts and subscripts belong to their word, as in H₂O and m².
_RUN = r"[\p{Latin}\p{Greek}\p{Cyrillic}\d\p{M}[[\p{dt=sub}\p{dt=super}]--\p{So}]]+"
_NUMBER = r"\d+ (?: (?: [.:] | ,(?=\d{3}(?!\d)) ) \d+ )*"
# A match is one unit or, in the group `characters`, a run of units of one character each.
UNITS = regex.compile(
    rf"""
      (?P<characters> [\p{{Han}}，。、：；？！“”（）《》「」]{{1,200}} ) (?!\p{{GCB=Extend}})
    | {ADDRESS}
      # Each end of a range is a unit. A date or a telephone number, with more parts, is one.
    | (?>{_NUMBER}) (?= - (?>{_NUMBER}) (?!-\d|{_LETTER}) )
      # A minus sign, unless the dash follows a number or joins two with one suffix: 3年-5年.
    | (?<![\d\p{{Pd}}]|{_LETTER}|\d\S) (?! (?<=\d(?P<suffix>\D{{2,3}})) .{_NUMBER}(?P=suffix) )
      [-−] {_NUMBER}
    | [A-Za-z] \# (?!{_RUN})  # C#
    | {_RUN} (?: (?: [-.'’_] | (?<=\d)(?: :(?=\d) | ,(?=\d{{3}}(?!\d)) ) ) {_RUN} )*
      (?: (?<={_LETTER}) \+\+ )?  # C++
    | (?P<mark>[\p{{Pd}}…⋯─]) (?P=mark)+ | \.{{3,}}  # a long dash or an ellipsis
      # A flag. \X would count all preceding regional indicators, which takes quadratic time.
    | \p{{Regional_Indicator}}{{2}} [\p{{GCB=Extend}}\p{{GCB=SpacingMark}}\u200d]*
    | (?![\s\x1c-\x1f]) \X  # a grapheme cluster, such as an emoji
    """,
    regex.VERBOSE | regex.VERSION1,
)
_SIGN = regex.compile(r"[-−](?=\d)")


def normalize_unit(unit: str) -> str:
    """Return the normalized form of `unit`, the variant that a treebank most likely contains."""
    if len(unit) == 1:
        return unit
    if unit[0] == unit[-1] and not unit[0].isalnum():
        return unit[0]  # a repeated mark
    return unicodedata.normalize("NFKC", unit[1:] if _SIGN.match(unit) else unit)


@functools.lru_cache(maxsize=2**16)
def split_into_units(form: str) -> tuple[str, ...]:
    """Return the normalized units of the word `form`. There is at least one."""
    matches = UNITS.finditer(unify_radicals(to_half_width(remove_invisible(form))))
    runs = (match["characters"] or [normalize_unit(match[0])] for match in matches)
    return tuple(chain.from_iterable(runs)) or (form,)
