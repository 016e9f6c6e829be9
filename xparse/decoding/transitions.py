"""The stack-pointer transition system: its legal transitions and its oracle.

At each step the word on top of the stack points at an unattached word, which becomes its child
and is pushed, or at itself, and is popped. A transition is the index of the node pointed at.
Node 0 is the root, and also means "no sibling".
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from xparse.decoding.arrays import Indices, Mask

# The value in `fixed_heads` of a word whose head is not fixed.
UNCONSTRAINED = -1


class DecoderContext(NamedTuple):
    """The decoder's input nodes at one step, named by their relation to the next child."""

    top: Indices
    grandparent: Indices  # the head of `top`; 0 for the root
    sibling: Indices  # the most recently attached child of `top`


class OracleSteps(NamedTuple):
    """The oracle's steps for a batch. Transitions are padded with 0, which is never a legal one."""

    contexts: Indices  # (3, batch, step): the fields of a DecoderContext
    transitions: Indices  # (batch, step)
    push_steps: Indices  # (batch, node): the step that pushes each word; -1 for root and padding


def count_steps(word_count: int) -> int:
    """Return the steps for `word_count` words: a push and a pop each, minus the forced last pop."""
    return 2 * word_count - 1


def find_legal_transitions(unattached: Mask, context: DecoderContext) -> Mask:
    """Return the legal transitions in `context`, shaped like `unattached`: (sentence, beam, node).

    The root's child cannot be popped until every word is attached, so the root gets one child and
    every hypothesis has a legal transition.
    """
    legal = unattached.copy()
    legal[_build_node_index(context.top)] = (context.grandparent != 0) | ~unattached.any(-1)
    return legal


def find_constrained_transitions(unattached: Mask, top: Indices, fixed_heads: Indices) -> Mask:
    """Return the transitions of `top` that keep `fixed_heads`, which must be a subset of a tree.

    A word is pushed only by its fixed head, and a head is not popped while it has a fixed child
    that is `unattached`. The result always includes a legal transition.
    """
    pending_children = unattached & (fixed_heads == top[..., None])
    has_pending_child = pending_children.any(-1)
    is_root_reserved = has_pending_child & (top == 0)  # the root has only one child
    allowed = pending_children | ((fixed_heads == UNCONSTRAINED) & ~is_root_reserved[..., None])
    allowed[_build_node_index(top)] = ~has_pending_child
    return allowed


def find_ordered_transitions(
    unattached: Mask, on_stack: Mask, heads: Indices, context: DecoderContext, fixed_heads: Indices
) -> Mask:
    """Return the transitions in `context` that keep the oracle's order of children.

    Each tree then has one derivation. `unattached`, `on_stack` and `heads` are the hypotheses'
    (sentence, beam, node) state. The result includes a legal transition that keeps `fixed_heads`.
    """
    nodes, top = np.arange(heads.shape[-1]), context.top[..., None]
    ranks = np.where(nodes < top, top - nodes, nodes)  # ascending in the oracle's order
    sibling_rank = np.take_along_axis(ranks, context.sibling[..., None], -1)
    follows_sibling = (ranks > sibling_rank) | (context.sibling == 0)[..., None]
    pending_children = unattached & (fixed_heads == top)
    max_rank = ranks.min(-1, keepdims=True, where=pending_children, initial=len(nodes))
    ordered = follows_sibling & (ranks <= max_rank)

    # After a pop, an ancestor must be able to attach some word. That word can attach the rest.
    on_path = on_stack & (heads != 0)
    left = (nodes * (on_path & (nodes < heads))).max(-1, keepdims=True)
    right = np.maximum(nodes, heads).min(-1, keepdims=True, where=on_path, initial=len(nodes))
    is_head_on_stack = np.take_along_axis(on_stack, fixed_heads.clip(0), -1)
    is_attachable = np.where(
        fixed_heads == UNCONSTRAINED, (nodes < left) | (nodes > right), is_head_on_stack
    )
    can_pop = (unattached & is_attachable).any(-1) | ~unattached.any(-1)
    ordered[_build_node_index(context.top)] = can_pop
    return ordered


def _build_node_index(nodes: Indices) -> tuple[Indices, Indices, Indices]:
    """Return the index of `nodes`, (sentence, beam), in a (sentence, beam, node) array."""
    return np.arange(len(nodes))[:, None], np.arange(nodes.shape[1]), nodes


def run_oracle(heads: Sequence[int]) -> list[tuple[int, int, int, int]]:
    """Return the steps that build the tree `heads`, each (top, grandparent, sibling, transition).

    `heads[i]` is the head of word `i + 1`. Left children are attached before right children, and
    on each side the nearest is first.
    """
    head_of = [0, *heads]
    pending_children: list[list[int]] = [[] for _ in head_of]  # one stack for each node
    for word in range(len(heads), 0, -1):
        if word > head_of[word]:
            pending_children[head_of[word]].append(word)
    for word in range(1, len(heads) + 1):
        if word < head_of[word]:
            pending_children[head_of[word]].append(word)

    steps, top, sibling = [], 0, 0
    for _ in range(count_steps(len(heads))):
        transition = pending_children[top].pop() if pending_children[top] else top
        steps.append((top, head_of[top], sibling, transition))
        top, sibling = (head_of[top], top) if transition == top else (transition, 0)
    return steps


def batch_oracle_steps(trees: Sequence[Sequence[int]], node_count: int) -> OracleSteps:
    """Return the oracle's steps for the head lists `trees`, padded to `node_count` nodes."""
    max_steps = count_steps(node_count - 1)
    derivations = [run_oracle(heads) for heads in trees]
    step_counts = np.array(list(map(len, derivations)))
    values = np.fromiter(chain.from_iterable(chain.from_iterable(derivations)), np.int64)
    padded = np.zeros((len(trees), max_steps, 4), np.int64)
    padded[np.arange(max_steps) < step_counts[:, None]] = values.reshape(-1, 4)
    contexts, transitions = padded[..., :3].transpose(2, 0, 1), padded[..., 3]

    sentence, step = np.nonzero(transitions != contexts[0])
    push_steps = np.full((len(trees), node_count), -1)
    push_steps[sentence, transitions[sentence, step]] = step
    return OracleSteps(contexts, transitions, push_steps)
