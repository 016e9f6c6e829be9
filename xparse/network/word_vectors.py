"""Reading a GloVe, word2vec or fastText text file of any dimension and scale."""

from collections.abc import Container, Iterator

import numpy as np
from allennlp.modules.token_embedders.embedding import EmbeddingsTextFile
from numpy.typing import NDArray

from xparse.errors import InputError, Location
from xparse.features.vocabulary import has_private_text

Vectors = NDArray[np.float32]

# The mean and the principal axes are estimated from this many of the file's first words, so that
# a word's vector does not depend on the treebank.
_REFERENCE_WORD_COUNT = 20_000
# Slightly above a tag embedding's norm. Larger vectors dominate the tags early in training.
_VECTOR_NORM = 5.0


def read_word_vectors(
    path: str, embedding_dim: int, leading_word_count: int, vocabulary: Container[str]
) -> tuple[list[str], Vectors]:
    """Return words of the file `path`, and their standardized vectors of size `embedding_dim`.

    The words are the file's first `leading_word_count`, and its other words in `vocabulary`.
    """
    reference, selected = [], {}
    for index, (word, values, location) in enumerate(_read_entries(path)):
        if is_reference := index < _REFERENCE_WORD_COUNT:
            reference.append(_parse_vector(values, location))
        is_selected = index < leading_word_count or word in vocabulary
        if is_selected and word not in selected and not has_private_text(word):
            selected[word] = reference[-1] if is_reference else _parse_vector(values, location)
    if not selected:
        raise InputError("the file has no vector for any word of the training data", path)
    vectors = np.stack(list(selected.values()))
    return list(selected), standardize_vectors(vectors, np.stack(reference), embedding_dim)


def standardize_vectors(vectors: Vectors, reference: Vectors, embedding_dim: int) -> Vectors:
    """Return `vectors` centred on the mean of `reference`, with size `embedding_dim` and one norm.

    Larger vectors are projected onto the principal axes of `reference`, and partly whitened so
    that the first components do not dominate. Smaller vectors are padded with zeros.
    """
    reference = _normalize_rows(reference)
    mean = reference.mean(0)
    vectors, reference = _normalize_rows(vectors) - mean, reference - mean
    if vectors.shape[1] > embedding_dim:
        variances, axes = np.linalg.eigh(reference.T @ reference)  # in ascending order
        scales = variances[-embedding_dim:].clip(min=1e-6) ** 0.25
        vectors = vectors @ axes[:, -embedding_dim:] / scales
    vectors = np.pad(vectors, ((0, 0), (0, embedding_dim - vectors.shape[1])))
    return _normalize_rows(vectors) * _VECTOR_NORM


def _normalize_rows(vectors: Vectors) -> Vectors:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-20)


def _read_entries(path: str) -> Iterator[tuple[str, str, Location]]:
    """Yield each line's word, which may contain spaces, its unparsed values and its location."""
    try:
        with EmbeddingsTextFile(path, encoding="utf-8-sig") as file:
            vector_dim = 0
            for line_number, line in enumerate(file, start=2 if file.num_tokens else 1):
                line = line.rstrip().replace("\t", " ")
                if not line:
                    continue
                space_count, location = line.count(" "), Location(path, line_number)
                vector_dim = vector_dim or space_count
                if not 0 < vector_dim <= space_count:
                    raise InputError(
                        f"expected a word and {vector_dim or 'its'} numbers, got {space_count}",
                        location,
                    )
                *word_parts, values = line.split(" ", space_count - vector_dim + 1)
                yield " ".join(word_parts), values, location
    except UnicodeError, StopIteration:
        raise InputError("not a UTF-8 text file of word vectors", path) from None


def _parse_vector(values: str, location: Location) -> Vectors:
    """Return the space-separated `values` as a finite vector. Errors name `location`."""
    try:
        vector = np.array(values.split(" "), dtype=np.float32)
    except ValueError as error:
        raise InputError(str(error), location) from None
    if not np.isfinite(vector).all():
        raise InputError("the vector has an element that is not a finite number", location)
    return vector
