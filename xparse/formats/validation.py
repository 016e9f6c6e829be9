"""Validation of annotations: tree and graph structure, completeness, and POS tagsets."""

from collections.abc import Collection, Iterable, Iterator

from xparse.errors import InputError, Location
from xparse.formats.sentence import BLANK, Layout, Sentence

# The tags and labels of Universal Dependencies, versions 1 and 2.
UNIVERSAL_TAGS = frozenset(
    "ADJ ADP ADV AUX CCONJ CONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()  # noqa: SIM905
)
UNIVERSAL_LABELS = frozenset(
    """
    acl advcl advmod amod appos aux auxpass case cc ccomp clf compound conj cop csubj csubjpass dep
    det discourse dislocated dobj expl fixed flat foreign goeswith iobj list mark mwe name neg nmod
    nsubj nsubjpass nummod obj obl orphan parataxis punct ref remnant reparandum root vocative xcomp
    """.split()  # noqa: SIM905
)
# A file of this many sentences, all trees, is a treebank. In graph banks, about one sentence in
# four has a word with several heads.
_MIN_TREEBANK_SENTENCES = 100


def validate_gold(sentences: Iterable[Sentence], source: str) -> Iterator[Sentence]:
    """Yield the non-empty `sentences` of the file `source`.

    Raise InputError at the first structure error, or at the end if no word has an arc.
    """
    first_sentence, has_arcs = None, False
    for sentence in sentences:
        for error in find_structure_errors(sentence):
            raise error
        if sentence.words:
            first_sentence = first_sentence or sentence
            has_arcs = has_arcs or any(word.arcs for word in sentence)
            yield sentence
    if not has_arcs:
        raise build_no_annotation_error(first_sentence, source)


def validate_graphs(sentences: Iterable[Sentence], source: str) -> Iterator[Sentence]:
    """Yield `sentences`, then raise InputError if the file `source` is a treebank of trees.

    A small file of graphs that happen to be trees is accepted.
    """
    sentence_count, only_trees, labels = 0, True, set()
    for sentence in sentences:
        sentence_count += 1
        only_trees = only_trees and all(len(word.arcs) < 2 for word in sentence)
        if only_trees and sentence.layout is Layout.SEMEVAL:
            labels |= {label.partition(":")[0] for *_, label in sentence.iterate_arcs()}
        yield sentence
    if only_trees and (
        sentence_count >= _MIN_TREEBANK_SENTENCES
        or 2 * len(labels & UNIVERSAL_LABELS) > len(labels)
    ):
        raise InputError(
            "no word has more than one head, so these are trees and not graphs; use a tree config, "
            "the reader `conllu_graphs` for graphs in DEPS, or the reader's `allow_trees: true`",
            source,
        )


def is_rooted_dag(sentence: Sentence) -> bool:
    """Return whether `sentence` is acyclic and has at most one word attached to the root."""
    root_count = sum(any(arc.head == 0 for arc in word.arcs) for word in sentence)
    return root_count <= 1 and not any(find_cycles(sentence))


def require_annotation(sentences: Iterable[Sentence]) -> None:
    """Raise InputError at the first of `sentences` that is not fully annotated."""
    for sentence in sentences:
        if not sentence.is_annotated:
            word = next(word for word in sentence if not word.arcs)
            message = (
                f"training needs a head for every word, and {word.form!r} has none; trees can be "
                "completed by `xparse parse --keep-arcs` or `xparse adapt`"
            )
            raise InputError(message, sentence.locate_word(word))


def build_no_annotation_error(first_sentence: Sentence | None, source: str) -> InputError:
    """Return the error for the file `source` without arcs. `first_sentence` is None if empty."""
    if first_sentence is None:
        return InputError("the file is empty: it has no sentences", source)
    column = "DEPS" if first_sentence.layout is Layout.DEPS else "HEAD"
    message = f"no word in the file has a head in its {column} column"
    return InputError(message, first_sentence.location)


def find_structure_errors(sentence: Sentence) -> list[InputError]:
    """Return the errors in the arcs of `sentence`. An unannotated word is not an error."""
    if errors := list(find_arc_errors(sentence)):
        return errors
    roots = [word for word in sentence if word.head == 0]
    if sentence.layout is Layout.TREE and len(roots) > 1:
        message = f"a tree has one root, but this one has {len(roots)}"
        errors.append(InputError(message, sentence.locate_word(roots[1])))
    # Enhanced UD allows cycles that are reachable from the root.
    for cycle in find_cycles(sentence, skip_reachable=sentence.layout is Layout.DEPS):
        message = f"words {', '.join(map(str, cycle))} form a cycle"
        errors.append(InputError(message, sentence.locate_word(sentence.words[cycle[0] - 1])))
    return errors


def find_arc_errors(sentence: Sentence) -> Iterator[InputError]:
    """Yield an error for each out-of-range head, self-loop and duplicate arc in `sentence`."""
    for word_id, word in enumerate(sentence, start=1):
        for index, arc in enumerate(word.arcs):
            if arc.head > len(sentence):
                message = f"head {arc.head} is out of range: the sentence has {len(sentence)} words"
            elif arc.head == word_id:
                message = f"word {word_id} is its own head"
            elif arc in word.arcs[:index]:
                message = f"word {word_id} has the arc {arc.head}:{arc.label} twice"
            else:
                continue
            yield InputError(message, sentence.locate_word(word))


def find_duplicate_id_errors(sentences: Iterable[Sentence]) -> Iterator[InputError]:
    """Yield an error for each of `sentences` that has the `sent_id` of an earlier one."""
    first_locations: dict[str, Location | None] = {}
    for sentence in sentences:
        sentence_id = sentence.get_comment("sent_id")
        if sentence_id in first_locations:
            location = first_locations[sentence_id]
            suffix = f" on line {location.line}" if location and location.line else ""
            yield InputError(f"sent_id {sentence_id!r} is already used{suffix}", sentence.location)
        elif sentence_id:
            first_locations[sentence_id] = sentence.location


def find_cycles(sentence: Sentence, *, skip_reachable: bool = False) -> Iterator[list[int]]:
    """Yield disjoint cycles of `sentence` as sorted word IDs, at least one if any exists.

    With `skip_reachable`, cycles that are reachable from the root are ignored.
    """
    dependents: list[list[int]] = [[] for _ in range(len(sentence) + 1)]
    # Topological sort: a word is removed after all its heads or, with `skip_reachable`, any one.
    in_degrees = [0]
    for word_id, word in enumerate(sentence, start=1):
        for arc in word.arcs:
            dependents[arc.head].append(word_id)
        needs_head = int(bool(word.arcs) and not word.unresolved_arcs)
        in_degrees.append(needs_head if skip_reachable else len(word.arcs))
    removed = [node for node, in_degree in enumerate(in_degrees) if in_degree == 0]
    for head in removed:  # the loop appends to the list
        for dependent in dependents[head]:
            in_degrees[dependent] -= 1
            if in_degrees[dependent] == 0:
                removed.append(dependent)

    # Every remaining word has a remaining head, so a path of heads must reach a cycle.
    remaining = set(range(len(in_degrees))).difference(removed)
    visited: set[int] = set()
    for node in sorted(remaining):
        path = []
        while node not in visited:
            visited.add(node)
            path.append(node)
            node = next(arc.head for arc in sentence.words[node - 1].arcs if arc.head in remaining)
        if node in path:
            yield sorted(path[path.index(node) :])


def require_tags(sentence: Sentence, column: str) -> None:
    """Raise InputError if no word of `sentence` has a tag in `column`."""
    if not sentence.has_tags(column):
        message = f"this model needs {column.upper()} tags, and the sentence has none"
        raise InputError(message, sentence.location)


def require_known_tags(sentence: Sentence, column: str, known_tags: Collection[str]) -> None:
    """Raise InputError if `sentence` lacks a tag in `column`, or most are not in `known_tags`.

    An occasional tag that did not occur in the training data is accepted.
    """
    tags = [getattr(word, column) for word in sentence]
    unknown_tags = [tag for tag in tags if tag not in known_tags]
    if not unknown_tags:
        return
    if BLANK in unknown_tags:
        require_tags(sentence, column)
        word = sentence.words[tags.index(BLANK)]
        message = f"this model needs {column.upper()} tags, and {word.form!r} has none"
        raise InputError(message, sentence.locate_word(word))
    model_tags = [tag for tag in known_tags if not tag.startswith("@@")]
    if UNIVERSAL_TAGS.issuperset(set(model_tags) - {BLANK}):
        unknown_tags = [tag for tag in unknown_tags if tag not in UNIVERSAL_TAGS]
    if 2 * len(unknown_tags) > len(tags) and len(set(unknown_tags)) > 1:
        actual, expected = (
            ", ".join(list(dict.fromkeys(tagset))[:5]) for tagset in (unknown_tags, model_tags)
        )
        raise InputError(
            f"the {column.upper()} column has another tagset ({actual}) than the model's "
            f"({expected}, ...); convert the tags, or use a model with a tagger",
            sentence.location,
        )
