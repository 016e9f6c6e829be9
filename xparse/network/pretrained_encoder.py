"""Word vectors from a Hugging Face encoder, and low-rank adapters to fine-tune it."""

from typing import Self

import torch
from allennlp.common.checks import ConfigurationError
from allennlp.data import Vocabulary
from allennlp.modules import TokenEmbedder
from more_itertools import flatten
from torch import Tensor, nn
from transformers import TOKENIZER_MAPPING, AutoConfig, AutoModel, AutoTokenizer, PreTrainedModel

from xparse.features.batching import group_by_length
from xparse.features.wordpieces import SUBWORD_PADDING, EncoderRecord
from xparse.network.operations import gather_rows, pool_spans

# On a CPU, windows of similar length are encoded as one group, within these subword counts.
_MAX_GROUP_SUBWORDS, _MAX_GROUP_PADDING = 4000, 250
_MAX_WINDOW_SIZE = 512


@TokenEmbedder.register("pretrained_encoder")
class PretrainedEncoder(TokenEmbedder):
    """The mean over a word's subwords and the encoder's `last_layers`. It requires `wordpieces`.

    `pretrained_file` is the encoder's name or directory. AllenNLP removes an option of that name
    when it loads an archive, and the encoder is then rebuilt from its record in `vocab_namespace`.

    The subword embeddings are slow to update, and a treebank uses few of them, so they are frozen
    unless `train_piece_table` is set. With an `adapter_rank`, the whole encoder is frozen, and
    adapters of that rank are trained in every layer above the lowest `frozen_layers`.
    Without `use_dropout`, the encoder's own dropout is disabled in training.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        pretrained_file: str | None = None,
        last_layers: int = 4,
        train_piece_table: bool = False,
        adapter_rank: int = 0,
        frozen_layers: int = 0,
        use_dropout: bool = True,
        vocab_namespace: str = "encoder",
    ) -> None:
        super().__init__()
        if pretrained_file is not None:
            serialized_record = _build_encoder_record(pretrained_file).serialize()
            vocab.add_token_to_namespace(serialized_record, vocab_namespace)
        if vocab_namespace not in vocab.get_namespaces():
            raise ConfigurationError(
                "pretrained_encoder requires a pretrained_file: a model name or a directory"
            )
        record = EncoderRecord.from_items(vocab.get_token_to_index_vocabulary(vocab_namespace))
        self.transformer = (
            _build_transformer(record)
            if pretrained_file is None
            else AutoModel.from_pretrained(pretrained_file)
        )
        if adapter_rank:
            self.transformer.requires_grad_(False)
            add_adapters(_find_layers(self.transformer)[frozen_layers:], adapter_rank)
        elif frozen_layers:
            raise ConfigurationError("frozen_layers requires an adapter_rank above 0")
        self.transformer.get_input_embeddings().requires_grad_(train_piece_table)
        if hasattr(self.transformer, "pooler"):
            self.transformer.pooler = None  # distributed training fails on weights with no gradient
        for module in self.transformer.modules():
            # Only some versions of transformers save this buffer, and archives must load in all.
            module._non_persistent_buffers_set.add("position_ids")
        self.last_layers, self.use_dropout = last_layers, use_dropout

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.transformer.train(mode and self.use_dropout)
        return self

    def get_output_dim(self) -> int:
        return self.transformer.config.hidden_size

    def forward(self, windows: Tensor, subword_indices: Tensor, counts: Tensor) -> Tensor:
        """Return (batch, word, hidden) for the arrays that `Wordpieces.encode` returns."""
        if torch.jit.is_tracing() or windows.is_cuda:
            vectors = self._encode_windows(windows)
        else:
            vectors = self._encode_in_groups(windows)
        return pool_spans(gather_rows(vectors, subword_indices), counts)

    def _encode_in_groups(self, windows: Tensor) -> Tensor:
        """Return `_encode_windows` of `windows`, computed in groups of similar length."""
        lengths = (windows != SUBWORD_PADDING).sum(1).tolist()
        groups = group_by_length(lengths, _MAX_GROUP_SUBWORDS, max_padding=_MAX_GROUP_PADDING)
        outputs = []
        for group in groups:
            max_length = lengths[group[0]]
            vectors = self._encode_windows(windows[group, :max_length])
            outputs.append(nn.functional.pad(vectors, (0, 0, 0, windows.size(1) - max_length)))
        return torch.cat(outputs)[torch.tensor(list(flatten(groups))).argsort()]

    def _encode_windows(self, windows: Tensor) -> Tensor:
        """Return the mean of the last layers' states for `windows`: (window, subword, hidden)."""
        layer_states = self.transformer(
            input_ids=windows.clamp(min=0),
            attention_mask=windows != SUBWORD_PADDING,
            output_hidden_states=True,
        ).hidden_states[-self.last_layers :]
        return sum(layer_states[1:], layer_states[0]) / len(layer_states)


def _find_layers(transformer: PreTrainedModel) -> nn.ModuleList:
    """Return the layers of `transformer`, whose attribute name depends on the architecture."""
    return next(module for module in transformer.modules() if isinstance(module, nn.ModuleList))


def _build_encoder_record(name: str) -> EncoderRecord:
    """Return the record of the config and the tokenizer of the encoder `name`."""
    config = AutoConfig.from_pretrained(name)
    # Each word is tokenized separately, and byte-level tokenizers expect a space before a word.
    tokenizer = AutoTokenizer.from_pretrained(name, add_prefix_space=True)
    if not tokenizer.is_fast:
        raise ConfigurationError(f"{name} has no fast tokenizer (one for the tokenizers library)")
    sample = tokenizer("a", return_special_tokens_mask=True)
    ids, is_special = sample["input_ids"], sample["special_tokens_mask"]
    position_count = getattr(config, "max_position_embeddings", _MAX_WINDOW_SIZE)
    # RoBERTa models reserve two positions, which only the tokenizer's limit accounts for.
    tokenizer_limit = tokenizer.model_max_length
    window_size = tokenizer_limit if tokenizer_limit <= position_count else position_count - 2
    return EncoderRecord(
        config.to_dict(),
        tokenizer.backend_tokenizer.to_str(),
        tokenizer.unk_token_id or 0,
        ids[: is_special.index(0)],
        ids[len(ids) - is_special[::-1].index(0) :],
        min(window_size, _MAX_WINDOW_SIZE) if window_size > 0 else _MAX_WINDOW_SIZE,
    )


def _build_transformer(record: EncoderRecord) -> PreTrainedModel:
    """Return a randomly initialized text encoder with the config in `record`.

    The record is untrusted, and the constructors of vision models download a backbone.
    """
    config = AutoConfig.for_model(**record.config)
    if type(config) not in TOKENIZER_MAPPING or "backbone" in config.to_json_string(False):
        raise ConfigurationError(f"{config.model_type!r} is not a text encoder")
    return AutoModel.from_config(config, trust_remote_code=False)


class AdaptedLinear(nn.Module):
    """`linear` with an adapter of this `rank` (Hu et al. 2022): `y = x W' + b + x down' up'`.

    `W` and `b` keep their state-dict keys.
    """

    def __init__(self, linear: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        scale = linear.in_features**-0.5
        self.adapter_down = nn.Parameter(torch.randn(rank, linear.in_features) * scale)
        self.adapter_up = nn.Parameter(torch.zeros(linear.out_features, rank))

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)  # exported as Gemm, which needs no transposed copy of `W`
        if torch.jit.is_tracing():  # ONNX Runtime constant-folds the merge when it loads the graph
            outputs = nn.functional.linear(rows, self._compute_merged_weight(), self.bias)
        else:
            outputs = nn.functional.linear(rows, self.weight, self.bias)
            low_rank = nn.functional.linear(rows, self.adapter_down)
            outputs = outputs.addmm(low_rank, self.adapter_up.t())
        return outputs.view(*inputs.shape[:-1], self.weight.size(0))

    def to_linear(self) -> nn.Linear:
        """Return an equivalent `Linear`, with the adapter merged into its weight."""
        linear = nn.Linear(self.weight.size(1), self.weight.size(0), device="meta")
        linear.weight = nn.Parameter(self._compute_merged_weight())
        linear.bias = self.bias
        return linear

    def _compute_merged_weight(self) -> Tensor:
        return self.weight.addmm(self.adapter_up, self.adapter_down)


def add_adapters(layers: nn.Module, rank: int) -> None:
    """Replace each `Linear` in `layers` with an `AdaptedLinear` of this `rank`."""
    for parent in list(layers.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, AdaptedLinear(child, rank))


def merge_adapters(model: nn.Module) -> None:
    """Merge the adapters of `model` into its weights, for inference without their overhead."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, AdaptedLinear):
                setattr(parent, name, child.to_linear())
