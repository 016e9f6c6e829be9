"""Active learning: select the sentences whose annotation is expected to help a parser most."""

import heapq
import random
from collections.abc import Iterable, Sequence

import numpy as np
from more_itertools import constrained_batches
from numpy.typing import NDArray

from xparse.decoding.arrays import Floats
from xparse.formats.sentence import Sentence
from xparse.pipeline.parser import Parser
from xparse.text.inputs import InputSentence, get_deduplication_key

# The candidate pool has this many words, or this multiple of the word budget if that is larger.
_POOL_WORD_COUNT, _POOL_BUDGET_FACTOR = 100_000, 5
# The size of the sample of the pool's words that represents the domain.
_DOMAIN_WORD_COUNT = 10_000
# A word's vector concatenates its encoder state and its head's state times this weight.
_HEAD_WEIGHT = 0.5
# Similarity is a power of the cosine, because an example generalizes only to its near neighbours.
_SIMILARITY_EXPONENT = 4
# Even a confident parse can be wrong in a new domain.
_MIN_UNCERTAINTY = 0.05
_WORDS_PER_BATCH = 1000

SimilarityMatrix = NDArray[np.float16]  # (sentence, domain word)


def select_sentences(
    parser: Parser,
    parses: Sequence[Sentence],
    word_budget: int,
    annotated: Sequence[Sentence] = (),
) -> list[Sentence]:
    """Return the best of `parses` to add to `annotated`, with at most `word_budget` words in total.

    `parses` must have confidences. A domain word's coverage is its highest similarity, in the
    encoder states of `parser`, to a selected word. Its weight is the probability that its parse
    is wrong, so constructions that are both frequent and difficult are selected first.
    """
    if not parses:
        return []
    annotated_parses = parser.parse(filter(len, annotated), confidence=False)
    positions = [(row, column) for row, parse in enumerate(parses) for column in range(len(parse))]
    sample = random.Random(0).sample(positions, min(len(positions), _DOMAIN_WORD_COUNT))
    uncertainties = np.array(
        [1 - (parses[row].words[column].confidence or 0.0) for row, column in sample], np.float32
    )

    vectors = _compute_word_vectors(parser, [*parses, *annotated_parses])
    domain_vectors = np.stack([vectors[row][column] for row, column in sample])
    similarities = compute_similarity(vectors, domain_vectors)
    coverage = similarities[len(parses) :].max(0, initial=0).astype(np.float32)
    lengths, weights = list(map(len, parses)), uncertainties.clip(min=_MIN_UNCERTAINTY)
    indices = select_greedy_cover(similarities, lengths, word_budget, weights, coverage)
    return [parses[index] for index in indices]


def sample_candidates(
    sentences: Iterable[InputSentence],
    word_budget: int,
    annotated: Sequence[Sentence] = (),
    *,
    seed: int = 0,
) -> list[InputSentence]:
    """Return a random sample of the distinct `sentences`, of a size that suits `word_budget`.

    Sentences that are in `annotated`, with any segmentation, are excluded. `seed` determines the
    sample and its order, so every prefix is a random sample too.
    """
    seen_keys, generator = set(map(get_deduplication_key, annotated)), random.Random(seed)
    remaining_words = max(_POOL_WORD_COUNT, _POOL_BUDGET_FACTOR * word_budget)
    reservoir: list[tuple[float, int, InputSentence]] = []
    for index, sentence in enumerate(filter(len, sentences)):
        if (key := get_deduplication_key(sentence)) in seen_keys:
            continue
        seen_keys.add(key)
        heapq.heappush(reservoir, (generator.random(), index, sentence))
        remaining_words -= len(sentence)
        while remaining_words < 0:
            remaining_words += len(heapq.heappop(reservoir)[2])
    return [sentence for *_, sentence in sorted(reservoir, reverse=True)]


def take_within_budget(parses: Iterable[Sentence], word_budget: int) -> list[Sentence]:
    """Return the longest prefix of `parses` that has at most `word_budget` words.

    Only a parse that exceeds the whole budget is skipped: filling the remainder with the next
    parse that fits would bias a random sample towards short sentences.
    """
    fitting_parses = (parse for parse in parses if len(parse) <= word_budget)
    return list(next(constrained_batches(fitting_parses, word_budget), ()))


def compute_similarity(sentence_vectors: list[Floats], domain_vectors: Floats) -> SimilarityMatrix:
    """Return the similarity, from 0 to 1, of each sentence's nearest word to each domain word.

    `domain_vectors` and each item of `sentence_vectors` are (word, hidden).
    """
    mean = domain_vectors.mean(0, dtype=np.float32)
    domain_vectors = _normalize_rows(domain_vectors - mean)
    similarities, start = np.empty((len(sentence_vectors), len(domain_vectors)), np.float16), 0
    for batch in constrained_batches(sentence_vectors, _WORDS_PER_BATCH, strict=False):
        cosines = _normalize_rows(np.concatenate(batch) - mean) @ domain_vectors.T
        blocks = np.split(cosines, np.cumsum(list(map(len, batch[:-1])), dtype=int))
        max_cosines = np.stack([block.max(0, initial=0) for block in blocks])
        similarities[start : start + len(batch)] = max_cosines**_SIMILARITY_EXPONENT
        start += len(batch)
    return similarities


def select_greedy_cover(
    similarities: SimilarityMatrix,
    lengths: list[int],
    word_budget: int,
    weights: Floats,
    coverage: Floats,
) -> list[int]:
    """Return row indices of `similarities` in greedy order, with `lengths` within `word_budget`.

    Each row has the highest gain per word, where the gain is the increase in `coverage`, the
    maximum of each column so far, weighted by `weights`.
    """

    def build_entry(index: int) -> tuple[float, int]:
        gain = (similarities[index] - coverage).clip(min=0) @ weights
        return -gain.item() / lengths[index], index

    # Lazy greedy search: gains never increase, so an entry that leads after its update is optimal.
    queue = sorted(map(build_entry, range(len(lengths))))
    selected_indices = []
    while queue and word_budget:
        _, index = heapq.heappop(queue)
        if lengths[index] > word_budget:
            continue
        if queue and (updated_entry := build_entry(index)) > queue[0]:
            heapq.heappush(queue, updated_entry)
            continue
        selected_indices.append(index)
        word_budget -= lengths[index]
        coverage = np.maximum(coverage, similarities[index])
    return selected_indices


def _compute_word_vectors(parser: Parser, parses: list[Sentence]) -> list[Floats]:
    head_lists = ([word.head or 0 for word in parse] for parse in parses)
    return [
        np.hstack([states[1:], _HEAD_WEIGHT * states[heads]]).astype(np.float16)
        for heads, states in zip(head_lists, parser.encode_sentences(parses), strict=True)
    ]


def _normalize_rows(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
