"""Pretrained word vectors, from files of any dimension and scale."""

import gzip

import numpy as np
import pytest
import torch

import xparse
from tests.helpers import (
    FIXTURES,
    build_untrained_parser,
    get_model,
    load_config_with,
    train_archive,
)
from xparse import InputError
from xparse.network.word_vectors import read_word_vectors

WORDS = ["小猫", "海豚", "new york", "tea", *"甲乙丙丁戊己庚辛壬癸子丑寅卯", "牛奶"]
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 16)).round(3)


def write_vectors(path, vectors=VECTORS, *, header="", end="\n", separator=" "):
    rows = zip(WORDS, vectors, strict=True)
    text = header + "".join(separator.join([word, *map(str, row)]) + end for word, row in rows)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return str(path)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("word2vec.txt", {"header": f"{len(WORDS)} 16\n"}),
        ("fasttext.vec", {"header": f"{len(WORDS)} 16\n", "end": " \n"}),
        ("windows.txt", {"header": "\ufeff", "end": "\r\n\r\n"}),
        ("tabs.txt", {"separator": "\t"}),
        ("compressed.gz", {}),
        ("scaled.txt", {"vectors": VECTORS * 40}),
    ],
)
def test_common_file_formats_give_the_same_vectors(name, options, tmp_path):
    words, expected = read_word_vectors(write_vectors(tmp_path / "glove.txt"), 16, 100, ())
    actual_words, actual = read_word_vectors(write_vectors(tmp_path / name, **options), 16, 100, ())
    assert words == actual_words == WORDS
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("embedding_dim", [4, 16, 20])
def test_any_dimension_gives_a_constant_norm_and_preserves_neighbours(embedding_dim, tmp_path):
    file_vectors = VECTORS.copy()
    file_vectors[1] = 3 * file_vectors[0] + 0.1
    path = write_vectors(tmp_path / "file.txt", file_vectors)
    _, vectors = read_word_vectors(path, embedding_dim, 100, ())
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 5, rtol=1e-4)
    assert vectors.shape[1] == embedding_dim
    assert (vectors[1:] @ vectors[0]).argmax() == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a 1 2\nb 1\n", "file.txt:2: expected a word and 2 numbers"),
        (b"2 2\na 1 2\nb 1 x\n", "file.txt:3: could not convert"),
        (b"a 1 nan\n", "file.txt:1: .*not a finite number"),
        (b"1 2\na \xff\xfe\x80\x3f", "not a UTF-8 text file"),
        (b"", "not a UTF-8 text file"),
    ],
)
def test_invalid_file_error_has_its_location(content, message, tmp_path):
    (tmp_path / "file.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_word_vectors(str(tmp_path / "file.txt"), 2, 10, ())


@pytest.mark.slow
def test_archive_stores_frozen_vectors_including_words_outside_training_data(kind, tmp_path):
    path = write_vectors(tmp_path / "file.txt")
    expected = dict(zip(*read_word_vectors(path, 12, 100, ()), strict=True))
    settings = f"word_vectors:: '{path}', extra_words:: 4, trainer+: {{num_epochs: 1}}"
    archive = train_archive(load_config_with(tmp_path, kind, settings), tmp_path / "run")
    (tmp_path / "file.txt").unlink()
    target_path = FIXTURES / f"{kind}.dev.conll{'u' * (kind == 'trees')}"
    transfer_settings = f"source_archive:: '{archive}', train_data_path: '{target_path}'"

    for parser in (
        xparse.load(archive),
        build_untrained_parser(load_config_with(tmp_path, kind, transfer_settings)),
    ):
        rows = get_model(parser).vocab.get_token_to_index_vocabulary("vector_words")
        table = get_model(parser).text_field_embedder.token_embedder_tokens.pretrained.weight
        assert "甲" not in rows  # neither among the first four nor in the training data
        for word in ("小猫", "海豚"):
            torch.testing.assert_close(table[rows[word]], torch.from_numpy(expected[word]))

    parser = xparse.load(archive)
    with_vector, uppercase, without_vector, other_without_vector = (
        parser.parse([[word, "跑"]], tags=[["NOUN", "VERB"]])[0].confidence
        for word in ("tea", "TEA", "teb", "tec")
    )
    assert with_vector == uppercase != without_vector == other_without_vector
