"""A sentence of raw text, and its conversion to a Sentence after word segmentation."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from xparse.errors import Location
from xparse.formats.sentence import BLANK, NO_SPACE, Sentence, Word

SPACES_BEFORE = "SpacesBefore"
# The escapes that UD defines for SpacesAfter and SpacesBefore.
_ESCAPES = {" ": r"\s", "\t": r"\t", "\r": r"\r", "\n": r"\n", "|": r"\p", "\\": r"\\"}


@dataclass(slots=True)
class RawSentence:
    """An unsegmented sentence. Gaps between units have only white space or invisible characters."""

    content: str  # includes the gaps before the first unit and after the last
    starts: list[int]  # of the units, in `content`
    ends: list[int]
    normalized_units: list[str]  # the model's input for each unit
    offsets: Sequence[int]  # of each character of `content`, in the whole text
    sentence_id: int  # the `# sent_id`
    location: Location | None

    def __len__(self) -> int:
        return len(self.normalized_units)

    def find_spaced_units(self) -> list[int]:
        """Return the indices of the units that must start a word: 0, and each after white space."""
        if self.starts[1:] == self.ends[:-1]:
            return [0]
        gaps = enumerate(zip(self.ends, self.starts[1:], strict=False), start=1)
        spaced_indices = (
            index
            for index, (start, end) in gaps
            if start < end and _extract_spaces(self.content[start:end])
        )
        return [0, *spaced_indices]

    def follows_single_space(self, index: int) -> bool:
        """Return whether exactly one space, which a FORM may contain, precedes unit `index`."""
        gap = self.content[self.ends[index - 1] : self.starts[index]] if index else ""
        return len(gap) == 1 and unicodedata.category(gap) == "Zs"

    def to_sentence(self, ends: Sequence[int], tags: Sequence[str], column: str) -> Sentence:
        """Return the Sentence whose words end before the unit indices `ends`.

        `tags` are stored in `column`. The only gap allowed inside a word is a single space.
        """
        content, offsets, words, text_parts = self.content, self.offsets, [], []
        starts = [self.starts[0], *map(self.starts.__getitem__, ends[:-1]), len(content)]
        pending_gap = content[: starts[0]]
        for start, next_start, unit_end, tag in zip(starts, starts[1:], ends, tags, strict=False):
            end = self.ends[unit_end - 1]
            word = Word(content[start:end])
            word.start, word.end, word.misc = offsets[start], offsets[end - 1] + 1, NO_SPACE
            setattr(word, column, tag)
            words.append(word)
            text_parts.append(word.form)
            gap_before, pending_gap = pending_gap, ""
            if end < next_start:
                gap = content[end:next_start]
                if spaces := _extract_spaces(gap):
                    word.misc = BLANK if gap == " " else f"SpacesAfter={_escape_gap(gap)}"
                    text_parts.append(spaces)
                else:  # UD does not allow SpacesAfter together with SpaceAfter=No
                    pending_gap = gap
            if gap_before:
                attribute = f"{SPACES_BEFORE}={_escape_gap(gap_before)}"
                word.misc = attribute if word.misc == BLANK else f"{attribute}|{word.misc}"
        # Some CoNLL readers treat characters such as form feed as line terminators.
        line = " ".join("".join(text_parts).rstrip().splitlines())
        comments = ((0, f"# sent_id = {self.sentence_id}"), (0, f"# text = {line}"))
        return Sentence(words, extra_lines=comments, location=self.location)


def _extract_spaces(gap: str) -> str:
    return gap if gap.isspace() else "".join(filter(str.isspace, gap))


def _escape_gap(gap: str) -> str:
    return "".join(_ESCAPES.get(character) or _escape_character(character) for character in gap)


def _escape_character(character: str) -> str:
    """Return `character`, or a `\\uXXXX` escape if MISC cannot contain it or end with it."""
    if character.isspace() or unicodedata.category(character) == "Cc":
        return f"\\u{ord(character):04X}"
    return character
