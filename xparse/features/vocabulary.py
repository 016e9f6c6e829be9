"""The vocabulary as plain data, and the token classes that exclude private text from it."""

import functools
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import regex

from xparse.errors import InputError

LABELS = "labels"
# The labels that occur in training on arcs from the root, and on arcs from a word.
ROOT_LABELS, WORD_LABELS = "root_labels", "word_labels"
# A joint model's unit labels. A standalone tagger stores them in LABELS.
UNIT_LABELS = "unit_labels"
# Exists if some training graph has a cycle or several roots.
CYCLIC_GRAPHS = "cyclic_graph_labels"
# In a tree model: `CONSTRAINTS_CHECKED`, and the UD constraints that its training data violates.
VIOLATED_CONSTRAINTS, CONSTRAINTS_CHECKED = "violated_constraint_labels", "checked"
# The words that have a pretrained vector.
VECTOR_WORDS = "vector_words"
# Its last item is a serialized lexicon.
LEXICON = "lexicon"

# The length of the shortest match of `_PRIVATE_TEXT`, such as `a.cn`.
MIN_PRIVATE_LENGTH = 4

_DIGIT = r"[\d〇零幺一二三四五六七八九]"
# Archives store each group's name as the class item `<NAME>`, so the names are part of the format.
_PRIVATE_TEXT = regex.compile(
    rf"""
      (?P<URL> (?i: [a-z]{{2,10}}+:// | www\. ) \S+ )
    | (?P<EMAIL> [\w.%+'-]{{0,64}}+ @ [\w-]++ (?: \.[\w-]+ )+ )
      # A host name without a scheme needs a path or a common top-level domain, unlike `Node.js`.
    | (?P<URL> (?<![A-Za-z\d.-]) (?: [A-Za-z\d-]++ \. )+
        (?: [a-z]{{2,}}+ / \S* | (?:com|net|org|edu|gov|info|io|me|cn|hk|tw) (?![a-z]) ) )
      # Seven or more digits: a phone, ID, account or card number.
    | (?P<NUMBER> {_DIGIT} (?: [\p{{Pd}}\s./_()]{{0,2}}+ {_DIGIT} ){{6,}} )
    """,
    regex.VERBOSE,
)
# Every match contains one of these characters, and this search is much faster.
_REQUIRED_CHARACTER = regex.compile(rf"[.．:：]|{_DIGIT}")


@dataclass(frozen=True)
class Vocabulary:
    """`namespaces` maps each namespace's items to ids, in id order. `unknown` is the OOV item."""

    namespaces: Mapping[str, Mapping[str, int]]
    unknown: str

    def __contains__(self, namespace: str) -> bool:
        return namespace in self.namespaces

    def __getitem__(self, namespace: str) -> Mapping[str, int]:
        """Return the ids in `namespace`. If training kept no item, 0 is padding and 1 `unknown`."""
        return self.namespaces.get(namespace, {self.unknown: 1})

    def get_ids(self, namespace: str, items: Iterable[str]) -> list[int]:
        """Return the id in `namespace` of each of `items`, else of its class, else of `unknown`."""
        ids = self[namespace]
        if (unknown_id := ids.get(self.unknown)) is not None:
            return [
                item_id
                if (item_id := ids.get(item)) is not None
                else unknown_id
                if len(item) < MIN_PRIVATE_LENGTH
                else ids.get(mask_private_text(item), unknown_id)
                for item in items
            ]
        try:
            return [ids[item] for item in items]
        except KeyError as error:
            raise InputError(f"the model's {namespace} do not include {error}") from None


@functools.lru_cache(maxsize=2**12)
def mask_private_text(item: str) -> str:
    """Return `item` with each mail address, URL and long number replaced by its class item.

    `item` is a token or a bigram, in either width. Without a match it is returned unchanged.
    """
    if len(item) < MIN_PRIVATE_LENGTH or not _REQUIRED_CHARACTER.search(item):
        return item
    masked, match_count = _PRIVATE_TEXT.subn(
        lambda match: f"<{match.lastgroup}>", unicodedata.normalize("NFKC", item)
    )
    return masked if match_count else item


def has_private_text(item: str) -> bool:
    """Return whether `item` contains a mail address, a URL or a long number."""
    return mask_private_text(item) != item
