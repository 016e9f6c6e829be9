"""Batching of sequences of similar length, for training, parsing and encoders."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple


class BatchSize(NamedTuple):
    """The maximum number of tokens in a batch, and of padding positions among them."""

    max_tokens: int
    max_padding: int  # this much padding costs about as much as the overhead of another batch


CPU_BATCH, GPU_BATCH = BatchSize(2500, 200), BatchSize(30_000, 15_000)


def group_by_length(
    lengths: Sequence[int], max_tokens: int, *, max_padding: float = math.inf, noise: float = 0.0
) -> list[list[int]]:
    """Return the indices of `lengths`, longest first, in batches of at most `max_tokens` positions.

    At most `max_padding` positions of a batch are padding. A sequence over `max_tokens` is batched
    alone. For sorting, each length is scaled by a random factor within 1 ± `noise`.
    """
    keys = (
        [length * random.uniform(1 - noise, 1 + noise) for length in lengths] if noise else lengths
    )
    batches: list[list[int]] = []
    max_length = token_count = 0
    for index in sorted(range(len(lengths)), key=keys.__getitem__, reverse=True):
        max_length, token_count = max(max_length, lengths[index]), token_count + lengths[index]
        padded_size = max_length * (len(batches[-1]) + 1) if batches else math.inf
        if padded_size > max_tokens or padded_size - token_count > max_padding:
            batches.append([])
            max_length = token_count = lengths[index]
        batches[-1].append(index)
    return batches


def build_batches[Item](
    items: Sequence[Item], get_length: Callable[[Item], int], batch_size: BatchSize
) -> tuple[list[list[int]], list[list[Item]]]:
    """Group `items` by `get_length` within `batch_size`. Return each batch's indices and items."""
    lengths = list(map(get_length, items))
    groups = group_by_length(lengths, batch_size.max_tokens, max_padding=batch_size.max_padding)
    return groups, [[items[index] for index in group] for group in groups]


def restore_order[Result](
    groups: Iterable[Iterable[int]], results: Iterable[Iterable[Result]]
) -> list[Result]:
    """Return the `results` of each batch as one list, sorted by their indices in `groups`."""
    by_index = dict(zip(chain(*groups), chain(*results), strict=True))
    return [by_index[index] for index in range(len(by_index))]
