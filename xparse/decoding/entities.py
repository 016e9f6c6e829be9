"""Decoding the most probable well-formed sequence of IOB2 entity tags."""

from collections.abc import Sequence

import numpy as np

from xparse.decoding.arrays import Floats, Indices, Mask


def decode_entity_tags(scores: Floats, lengths: Indices, tags: Sequence[str]) -> Indices:
    """Return the best indices in `tags`, (sentence, word), for `scores` of (sentence, word, tag).

    `I-X` may follow only `B-X` or `I-X`. A sentence has `lengths` words, and its remaining indices
    are undefined.
    """
    is_inside = np.array([tag.startswith("I-") for tag in tags])
    types = np.array([tag[2:] for tag in tags])
    transitions = np.where(~is_inside[:, None] | (types[:, None] == types), 0, -np.inf)
    is_word, best = np.arange(scores.shape[1]) < lengths[:, None], scores.argmax(2)
    is_forbidden = (transitions[best[:, 1:], best[:, :-1]] < 0) & is_word[:, 1:]
    # In most sentences, the words' best tags are already well-formed.
    if (is_malformed := is_inside[best[:, 0]] | is_forbidden.any(1)).any():
        # Any tag may precede a padding position at no cost, so padding never changes the path.
        word_scores = np.where(is_word[is_malformed, :, None], scores[is_malformed], 0)
        best[is_malformed] = _find_best_paths(word_scores, transitions, is_inside)
    return best


def _find_best_paths(scores: Floats, transitions: Floats, is_inside: Mask) -> Indices:
    """Return the Viterbi paths for `scores` and `transitions` that start outside `is_inside`."""
    sentence_count, word_count, _ = scores.shape
    totals = np.where(is_inside, -np.inf, scores[:, 0])
    backpointers = []
    for index in range(1, word_count):
        candidates = totals[:, None] + transitions  # (sentence, tag, previous tag)
        backpointers.append(candidates.argmax(2))
        totals = candidates.max(2) + scores[:, index]
    path, rows = [totals.argmax(1)], np.arange(sentence_count)
    for pointers in reversed(backpointers):
        path.append(pointers[rows, path[-1]])
    return np.stack(path[::-1], 1)
