"""The batch sampler."""

import random
from collections.abc import Iterator, Sequence

from allennlp.data import BatchSampler, Instance

from xparse.features.batching import CPU_BATCH, group_by_length
from xparse.plugin.fields import TokensField


@BatchSampler.register("word_budget")
class WordBudgetSampler(BatchSampler):
    """Groups sentences of similar length into shuffled batches of at most `max_words` positions.

    `noise` perturbs the lengths before sorting. With a `noise` of 0, the batches are those of
    parsing, unshuffled. A position is a wordpiece if sentences are indexed as wordpieces. On a
    small treebank, the budget is reduced until an epoch has about `min_batches` batches.
    """

    def __init__(self, max_words: int, noise: float = 0.1, min_batches: int = 1) -> None:
        self.max_words = max_words
        self.noise = noise
        self.min_batches = min_batches

    def get_batch_indices(self, instances: Sequence[Instance]) -> Iterator[list[int]]:
        lengths = [_count_positions(instance) for instance in instances]
        budget = self.max_words
        if self.min_batches > 1:
            budget = min(budget, sum(lengths) // self.min_batches)
        if not self.noise:
            return iter(group_by_length(lengths, budget, max_padding=CPU_BATCH.max_padding))
        batches = group_by_length(lengths, budget, noise=self.noise)
        random.shuffle(batches)
        return iter(batches)

    def get_batch_size(self) -> int:
        """Return an estimate. With None, a data loader would queue a batch per cached sentence."""
        return max(self.max_words // 10, 1)

    def get_num_batches(self, instances: Sequence[Instance]) -> int:
        return sum(1 for _ in self.get_batch_indices(instances))


def _count_positions(instance: Instance) -> int:
    tokens = instance["tokens"]
    return tokens.position_count if isinstance(tokens, TokensField) else len(tokens)
