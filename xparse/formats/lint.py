"""Detection of probable typos in a treebank that is otherwise well formed."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches

from xparse.errors import InputError
from xparse.formats.entities import ENTITY_KEY, OUTSIDE, get_entity_tag
from xparse.formats.sentence import BLANK, Layout, Sentence, Word
from xparse.formats.validation import UNIVERSAL_LABELS, UNIVERSAL_TAGS, find_duplicate_id_errors

# A value that occurs more often than this is intentional.
_MAX_TYPO_COUNT = 2
# A treebank has a custom scheme if a larger fraction of its values is neither universal nor a typo.
_MAX_CUSTOM_FRACTION = 0.02
# The labels that version 2 of UD removed, and the largest fraction of them in a v2 treebank.
_UD_V1_LABELS = (
    "auxpass",
    "csubjpass",
    "dobj",
    "foreign",
    "mwe",
    "name",
    "neg",
    "nsubjpass",
    "remnant",
)
_MAX_UD_V1_FRACTION = 0.01
# A MISC item that is meant as an entity tag, even if its case or spacing is wrong.
_ENTITY_ITEM = re.compile(rf"\s*{ENTITY_KEY}\s*(=|$)", re.IGNORECASE)
_ENTITY_TAG = re.compile(r"O|[BI]-[^\s=]+")


def is_ud_treebank(sentences: Sequence[Sentence]) -> bool:
    """Return whether `sentences` are trees whose labels, apart from typos, are those of UD v2."""
    counts = _count_values(sentences, _get_base_labels)
    return (
        all(sentence.layout is Layout.TREE for sentence in sentences)
        and _suggest_corrections(counts, UNIVERSAL_LABELS) is not None
        and sum(counts[label] for label in _UD_V1_LABELS) <= _MAX_UD_V1_FRACTION * counts.total()
    )


def find_lint_warnings(sentences: Sequence[Sentence]) -> Iterator[InputError]:
    """Yield warnings for typos in `sentences`: in tags, labels, IDs, entities and `# text`."""
    yield from find_duplicate_id_errors(sentences)
    yield from _find_typos(sentences, "UPOS tag", UNIVERSAL_TAGS, lambda word: [word.upos])
    yield from _find_typos(sentences, "label", UNIVERSAL_LABELS, _get_base_labels)
    for sentence in sentences:
        yield from _find_entity_errors(sentence)
        text, forms = sentence.get_comment("text"), _join_surface_forms(sentence)
        if text is not None and "".join(text.split()) != "".join(forms.split()):
            message = f"the forms spell {forms!r:.60}, but `# text` has {text!r:.60}"
            yield InputError(message, sentence.location)


def _find_entity_errors(sentence: Sentence) -> Iterator[InputError]:
    """Yield a warning for each `NE` item of `sentence` that is not part of an IOB2 sequence."""
    previous_tag = OUTSIDE
    for word in sentence:
        tag, message = get_entity_tag(word.misc), ""
        items = [item for item in word.misc.split("|") if _ENTITY_ITEM.match(item)]
        if len(items) > 1:
            message = f"a word has one {ENTITY_KEY} tag, but this one has {len(items)}"
        elif items and not _ENTITY_TAG.fullmatch(tag or ""):
            message = f"expected NE=O, NE=B-TYPE or NE=I-TYPE, found {items[0]!r}"
        elif tag and tag.startswith("I-") and previous_tag[1:] != tag[1:]:
            message = f"NE={tag} must follow NE=B{tag[1:]} or NE={tag}; an entity starts with B-"
        if message:
            yield InputError(message, sentence.locate_word(word))
        previous_tag = tag or OUTSIDE


def _find_typos(
    sentences: Sequence[Sentence],
    value_name: str,
    universal_values: frozenset[str],
    get_values: Callable[[Word], list[str]],
) -> Iterator[InputError]:
    """Yield a warning for each rare result of `get_values` that is close to `universal_values`.

    Yield nothing if `sentences` use a custom scheme. Messages call a value a `value_name`.
    """
    suggestions = _suggest_corrections(_count_values(sentences, get_values), universal_values) or {}
    for sentence in sentences:
        for word in sentence:
            for value in filter(suggestions.__contains__, get_values(word)):
                hint = f"did you mean {suggestions[value]}?"
                message = f"{value!r} is not a universal {value_name}; {hint}"
                yield InputError(message, sentence.locate_word(word))


def _count_values(
    sentences: Sequence[Sentence], get_values: Callable[[Word], list[str]]
) -> Counter[str]:
    """Return the counts of the non-blank results of `get_values` for the words of `sentences`."""
    values = (value for sentence in sentences for word in sentence for value in get_values(word))
    return Counter(value for value in values if value != BLANK)


def _suggest_corrections(
    counts: Counter[str], universal_values: frozenset[str]
) -> dict[str, str] | None:
    """Return the nearest `universal_values` of each typo in `counts`; None for a custom scheme."""
    unknown = counts.keys() - universal_values
    by_lowercase = {value.lower(): value for value in sorted(universal_values)}
    suggestions = {}
    for value in unknown:
        matches = get_close_matches(value.lower(), by_lowercase, n=2, cutoff=0.66)
        candidates = [by_lowercase[match] for match in matches]
        # `ROOT` for `root` is a convention, unless the file has both.
        is_convention = matches[:1] == [value.lower()] and candidates[0] not in counts
        if candidates and counts[value] <= _MAX_TYPO_COUNT and not is_convention:
            suggestions[value] = " or ".join(map(repr, candidates))
    custom_count = sum(counts[value] for value in unknown - suggestions.keys())
    if custom_count > _MAX_CUSTOM_FRACTION * counts.total() or 2 * len(unknown) >= len(counts):
        return None
    return suggestions


def _get_base_labels(word: Word) -> list[str]:
    return [arc.label.partition(":")[0] for arc in word.arcs]


def _join_surface_forms(sentence: Sentence) -> str:
    """Return the concatenated forms of `sentence`, with multiword tokens replacing their words."""
    forms = sentence.forms
    for _, line in sentence.extra_lines:
        token = re.match(r"([1-9]\d*)-(\d+)\t([^\t]*)", line)
        if token and (first := int(token[1])) <= (last := int(token[2])) <= len(forms):
            forms[first - 1 : last] = [token[3]] + [""] * (last - first)
    return "".join(forms)
