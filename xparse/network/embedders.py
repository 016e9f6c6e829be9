"""Token embedders for words and their characters, and a text field embedder with vector dropout."""

from typing import Any

import numpy as np
import torch
from allennlp.common.checks import ConfigurationError
from allennlp.data import TextFieldTensors, Vocabulary
from allennlp.modules import Embedding, TextFieldEmbedder, TokenEmbedder
from allennlp.modules.text_field_embedders import BasicTextFieldEmbedder
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from xparse.features.vocabulary import VECTOR_WORDS
from xparse.network.operations import gather_rows, sample_dropout_mask
from xparse.network.word_vectors import read_word_vectors


@TokenEmbedder.register("word_embedding")
class WordEmbedding(Embedding):
    """A trained embedding plus a frozen pretrained vector (Dozat and Manning 2017).

    The vectors are frozen so that words outside the training data stay comparable with those in
    it. The model stores the vectors of the first `extra_words` words of `pretrained_file` and of
    the words in `vocab`. It requires the `words` indexer.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        embedding_dim: int,
        pretrained_file: str | None = None,
        extra_words: int = 100_000,
    ) -> None:
        super().__init__(embedding_dim, vocab=vocab)
        words: list[str] = []
        if pretrained_file is not None:
            token_ids = vocab.get_token_to_index_vocabulary("tokens")
            words, vectors = read_word_vectors(
                pretrained_file, embedding_dim, extra_words, token_ids
            )
        rows = vocab.add_tokens_to_namespace(words, VECTOR_WORDS)
        # An archive has the namespace but no `pretrained_file`, both in parsing and in transfer.
        if VECTOR_WORDS in vocab.get_namespaces():
            self.pretrained = Embedding(
                embedding_dim, vocab=vocab, vocab_namespace=VECTOR_WORDS, trainable=False
            )
            self.pretrained.weight.data.zero_()
        if words:
            self.pretrained.weight.data[rows] = torch.from_numpy(vectors)

    def forward(self, tokens: Tensor, vector_rows: Tensor | None = None) -> Tensor:
        """Return the embeddings of `tokens`, plus the pretrained vectors at any `vector_rows`."""
        embeddings = super().forward(tokens)
        return embeddings if vector_rows is None else embeddings + self.pretrained(vector_rows)


class CharacterEmbedder(TokenEmbedder):
    """Computes word vectors from characters, once for each distinct spelling in a batch.

    `dropout` applies to the embeddings of the characters in `namespace`.
    """

    def __init__(
        self, vocab: Vocabulary, namespace: str, embedding_dim: int, output_dim: int, dropout: float
    ) -> None:
        super().__init__()
        self.embedding = Embedding(
            embedding_dim, vocab=vocab, vocab_namespace=namespace, padding_index=0
        )
        nn.init.normal_(self.embedding.weight.data[1:], std=0.5)
        self.output_dim = output_dim
        self.dropout = dropout

    def get_output_dim(self) -> int:
        return self.output_dim

    def forward(self, characters: Tensor) -> Tensor:
        """Return (batch, word, output_dim) for the ids `characters`, with zeros at padding."""
        spellings = characters.flatten(0, -2)
        if torch.jit.is_tracing():  # an exported graph cannot call NumPy
            return self.encode_spellings(spellings).view(*characters.shape[:-1], self.output_dim)
        # NumPy deduplicates rows, viewed as byte strings, many times faster than torch.unique.
        ids = np.ascontiguousarray(spellings.cpu().numpy(), dtype=np.int32)
        _, unique_rows, inverse = np.unique(
            ids.view(f"V{ids.shape[1] * ids.itemsize}")[:, 0],
            return_index=True,
            return_inverse=True,
        )
        device = spellings.device
        vectors = self.encode_spellings(spellings[torch.as_tensor(unique_rows, device=device)])
        index = torch.as_tensor(inverse, device=device)
        return vectors.index_select(0, index).unflatten(0, characters.shape[:-1])

    def encode_spellings(self, spellings: Tensor) -> Tensor:
        """Return (spelling, output_dim) for the ids `spellings`, (spelling, character)."""
        raise NotImplementedError

    def embed_characters(self, ids: Tensor) -> Tensor:
        """Return the embeddings of the character `ids`, with dropout in training."""
        vectors = self.embedding(ids)
        if self.training and self.dropout:
            vectors = vectors * sample_dropout_mask(vectors.shape, self.dropout, vectors)
        return vectors


@TokenEmbedder.register("character_cnn")
class CharacterCnn(CharacterEmbedder):
    """`tanh` of `num_filters` max-pooled convolutions, with a `window` centred on each character.

    Words are zero-padded at both ends, so a word shorter than `window` still gets a vector.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        embedding_dim: int,
        num_filters: int,
        window: int = 3,
        dropout: float = 0.0,
        vocab_namespace: str = "token_characters",
    ) -> None:
        super().__init__(vocab, vocab_namespace, embedding_dim, num_filters, dropout)
        self.window = window
        self.filters = nn.Linear(window * embedding_dim, num_filters)

    def encode_spellings(self, spellings: Tensor) -> Tensor:
        mask = spellings != 0
        padded = nn.functional.pad(spellings, ((self.window - 1) // 2, self.window // 2))
        length = spellings.size(1)
        windows = torch.stack(
            [padded[:, offset : offset + length] for offset in range(self.window)], -1
        )
        flat_mask = mask.flatten()
        windows = gather_rows(windows, flat_mask.nonzero()[:, 0])  # (unpadded character, window)
        embeddings = self.embed_characters(windows) * (windows != 0)[..., None]
        features = self.filters(embeddings.flatten(1))
        # Padding repeats the word's last character, which does not change the word's maximum.
        rows = (flat_mask.long().cumsum(0) - 1).clamp(min=0).view_as(spellings)
        return gather_rows(features, rows).max(1).values.tanh() * mask[:, :1]


@TokenEmbedder.register("character_lstm")
class CharacterLstm(CharacterEmbedder):
    """The sum of an LSTM's outputs over a word's characters (Shen et al. 2019, eq. 1)."""

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        embedding_dim: int,
        hidden_dim: int,
        dropout: float = 0.0,
        vocab_namespace: str = "token_characters",
    ) -> None:
        super().__init__(vocab, vocab_namespace, embedding_dim, hidden_dim, dropout)
        self.lstm = nn.LSTM(embedding_dim, hidden_dim)

    def encode_spellings(self, spellings: Tensor) -> Tensor:
        mask = spellings != 0
        vectors = self.embed_characters(spellings.t())
        if torch.jit.is_tracing():  # packed sequences do not export reliably
            return (self.lstm(vectors)[0] * mask.t()[..., None]).sum(0)
        # Packing saves time, because most words are far shorter than the longest.
        lengths = mask.sum(1).clamp(min=1).cpu()
        outputs, _ = self.lstm(pack_padded_sequence(vectors, lengths, enforce_sorted=False))
        return pad_packed_sequence(outputs)[0].sum(0) * mask[:, :1]


@TextFieldEmbedder.register("vector_dropout")
class VectorDropoutEmbedder(BasicTextFieldEmbedder):
    """AllenNLP's basic embedder, with dropout of whole vectors.

    `dropout` maps names in `token_embedders` to the probability of dropping that embedder's vector.
    `element_dropout` is standard dropout on each element of the concatenated vectors.
    """

    def __init__(
        self,
        *,
        token_embedders: dict[str, TokenEmbedder],
        dropout: dict[str, float],
        element_dropout: float = 0.0,
    ) -> None:
        super().__init__(token_embedders)
        if unknown_names := sorted(dropout.keys() - token_embedders.keys()):
            raise ConfigurationError(
                f"dropout has the keys {unknown_names}, "
                f"but token_embedders has {sorted(token_embedders)}"
            )
        self.element_dropout = element_dropout
        self.dims_and_probabilities = [
            (token_embedders[name].get_output_dim(), dropout.get(name, 0.0))
            for name in self._ordered_embedder_keys
        ]

    def forward(
        self, text_field_input: TextFieldTensors, num_wrapping_dims: int = 0, **kwargs: Any
    ) -> Tensor:
        vectors = super().forward(text_field_input, num_wrapping_dims, **kwargs)
        if not self.training:
            return vectors
        shape = vectors.shape[:-1]
        masks = [
            sample_dropout_mask((*shape, 1), probability, vectors).expand(*shape, output_dim)
            for output_dim, probability in self.dims_and_probabilities
        ]
        if self.element_dropout:
            vectors = vectors * sample_dropout_mask(vectors.shape, self.element_dropout, vectors)
        return vectors * torch.cat(masks, -1)
