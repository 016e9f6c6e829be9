"""The user dictionary: words that the segmenter must not split."""

import functools
import os
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from xparse.features.dictionary_entries import parse_entries
from xparse.io.reading import PathLike, read_raw_lines, strip_line
from xparse.text.normalization import normalize_script, remove_invisible

# An entry may start or end where the word-boundary probability is at least this.
MIN_BOUNDARY_PROBABILITY = 0.05
# A match that spans this many predicted words is rarely a coincidence, so one end may be anywhere.
_MIN_SPANNED_WORDS = 3


class _NormalizationTable(dict[int, str]):
    """A lazy `str.translate` table: each character's normalized form, if that is one character."""

    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        normalized = normalize_script(character)
        return self.setdefault(code_point, normalized if len(normalized) == 1 else character)


_NORMALIZATION_TABLE = _NormalizationTable()


class Dictionary:
    """A user dictionary. `tags` maps each normalized word to its tag, or to ""."""

    def __init__(self, tags: Mapping[str, str]) -> None:
        self.tags = tags
        # By its first two characters, the length of the longest entry.
        self._max_lengths = {word[:2]: len(word) for word in sorted(tags, key=len)}

    @classmethod
    def from_lines(cls, lines: Iterable[str], source: str, *, is_csv: bool = False) -> Dictionary:
        """Return the dictionary of `lines`. The arguments are those of `parse_entries`."""
        words, tags = [], []
        for word, tag in parse_entries(lines, source, is_csv=is_csv):
            words.append(remove_invisible(word))
            tags.append(tag)
        text = unicodedata.normalize("NFKC", "\n".join(words))
        words = text.translate(_NORMALIZATION_TABLE).split("\n")
        return cls(dict(zip(words, tags, strict=False)))

    def find_matches(
        self,
        forms: Sequence[str],
        probabilities: Sequence[float],
        fixed_boundaries: Container[int] = (),
        after_space: Container[int] = (),
    ) -> list[tuple[int, int, str]]:
        """Return the start, end and tag of each entry that applies to a sentence's units.

        `probabilities` are those of a word boundary before each of `forms`. No entry crosses
        `fixed_boundaries`, except that a space in an entry matches before a unit in `after_space`.
        Overlapping matches are ranked by length, then by boundary probability, then by start index.
        """
        probabilities = [*probabilities, 1.0]
        if fixed_boundaries:
            forms = [
                (" " if index in after_space else "\n") + form
                if index in fixed_boundaries
                else form
                for index, form in enumerate(forms)
            ]
        candidates = sorted(
            (start - end, -min(probabilities[start], probabilities[end]), start, end, tag)
            for start, end, tag in self._find_candidates(forms, probabilities)
        )
        is_matched, matches = [False] * len(forms), []
        for _, _, start, end, tag in candidates:
            if not any(is_matched[start:end]):
                is_matched[start:end] = [True] * (end - start)
                matches.append((start, end, tag))
        return matches

    def _find_candidates(
        self, forms: Sequence[str], probabilities: list[float]
    ) -> Iterator[tuple[int, int, str]]:
        """Yield the matches that `probabilities` allow. `forms` may start with a separator."""
        text = "".join(forms).translate(_NORMALIZATION_TABLE)
        ends = list(accumulate(map(len, forms), initial=0))
        starts = [offset + form[0].isspace() for offset, form in zip(ends, forms, strict=False)]
        is_unlikely = [probability < MIN_BOUNDARY_PROBABILITY for probability in probabilities]
        predicted = [index for index, probability in enumerate(probabilities) if probability > 0.5]

        def may_split_word(start: int, end: int) -> bool:
            """Return whether a match with an unlikely end may split the predicted word there."""
            inner_count = bisect_left(predicted, end) - bisect_right(predicted, start)
            if inner_count + 1 < _MIN_SPANNED_WORDS or (is_unlikely[start] and is_unlikely[end]):
                return False
            index = bisect_left(predicted, start if is_unlikely[start] else end)
            word_start, word_end = predicted[index - 1], predicted[index]
            word = text[starts[word_start] : ends[word_end]]
            is_shorter = word_end - word_start < end - start
            return is_shorter and word.isalpha() and word not in self.tags

        for start, offset in enumerate(starts):
            limit = offset + self._max_lengths.get(text[offset : offset + 2], 1)
            end = start + 1
            while end < len(ends) and ends[end] <= limit:
                tag = self.tags.get(text[offset : ends[end]])
                if tag is not None and (
                    not (is_unlikely[start] or is_unlikely[end]) or may_split_word(start, end)
                ):
                    yield start, end, tag
                end += 1


def load_dictionary(source: PathLike | Iterable[str]) -> Dictionary:
    """Return the dictionary in `source`, a path or its lines. A file is cached until it changes."""
    if not isinstance(source, str | os.PathLike):
        return Dictionary.from_lines(source, "dictionary")
    status = os.stat(source)
    return _read_dictionary(os.fspath(source), (status.st_ino, status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=2)
def _read_dictionary(path: str, _cache_key: tuple[int, ...]) -> Dictionary:
    lines = map(strip_line, read_raw_lines(path, error_hint="save it as UTF-8"))
    return Dictionary.from_lines(lines, path, is_csv=path.lower().endswith(".csv"))
