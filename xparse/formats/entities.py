"""Named entities in the MISC column: IOB2 tags such as `NE=B-PER`, `NE=I-PER` and `NE=O`."""

from collections.abc import Iterable, Iterator

ENTITY_KEY = "NE"
OUTSIDE = "O"
_PREFIX = f"{ENTITY_KEY}="


def get_entity_tag(misc: str) -> str | None:
    """Return the entity tag in the MISC value `misc`, or None if it has none."""
    for item in misc.split("|"):
        if item.startswith(_PREFIX):
            return item.removeprefix(_PREFIX)
    return None


def set_entity_tag(misc: str, tag: str | None) -> str:
    """Return the MISC value `misc` with `tag` as its first item, or without any if it is None."""
    items = [item for item in misc.split("|") if item != "_" and not item.startswith(_PREFIX)]
    return "|".join([_PREFIX + tag, *items] if tag else items) or "_"


def iterate_entity_spans(tags: Iterable[str | None]) -> Iterator[tuple[int, int, str]]:
    """Yield the start index, the exclusive end index and the type of each entity in `tags`.

    An `I-` tag that continues no entity of its type starts one, as in CoNLL's scorer.
    """
    start, open_label = 0, ""
    for index, tag in enumerate([*tags, None]):
        prefix, _, label = (tag or OUTSIDE).partition("-")
        if prefix == "I" and label == open_label:
            continue
        if open_label:
            yield start, index, open_label
        start, open_label = index, label


def build_entity_tags(spans: Iterable[tuple[int, int, str]], length: int) -> list[str]:
    """Return the tags of `length` words whose entities are the disjoint `spans`."""
    tags = [OUTSIDE] * length
    for start, end, label in spans:
        tags[start:end] = [f"B-{label}", *[f"I-{label}"] * (end - start - 1)]
    return tags
