"""Each optimized module against a reference implementation of its equations, gradients included."""

import math

import numpy as np
import pytest
import torch
from allennlp.data import Vocabulary
from allennlp.modules import Embedding
from allennlp.nn import Activation

from xparse.backends import torch_precision
from xparse.backends.torch_precision import use_fast_fp32_matmul
from xparse.decoding.search import HeadSelectionScores
from xparse.features.feature_set import CharacterLookup
from xparse.features.tokens import Tokens
from xparse.network import lstm
from xparse.network.embedders import CharacterCnn, CharacterLstm, VectorDropoutEmbedder
from xparse.network.encoders import Convolutions, DeepBiLstm, ResidualSelfAttention
from xparse.network.losses import compute_head_log_probabilities
from xparse.network.operations import sample_dropout_mask
from xparse.network.scorer import BiaffineScorer
from xparse.plugin.vocabulary import SharedVocabulary

LENGTHS = [5, 2, 1]
MASK = torch.arange(5) < torch.tensor(LENGTHS)[:, None]
SPELLINGS = torch.tensor(
    [[[2, 0, 0, 0], [2, 3, 4, 5], [2, 0, 0, 0]], [[4, 1, 0, 0], *[[0] * 4] * 2]]
)
AMD_AVX512 = {"cpu_name": "AMD EPYC 9654", "avx512_f": True}
MATMUL_SETTINGS = torch.backends.mkldnn.matmul


def randomize_parameters(module):
    for parameter in module.double().parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return module


def sample_inputs(*shape):
    return torch.randn(*shape, dtype=torch.double, requires_grad=True)


def assert_values_and_gradients_close(actual, expected, leaves):
    torch.testing.assert_close(actual, expected)
    grad_output = torch.randn_like(actual)
    torch.testing.assert_close(
        torch.autograd.grad(actual, leaves, grad_output),
        torch.autograd.grad(expected, leaves, grad_output),
    )


def run_reference_lstm(module, inputs, hidden_mask=1, update_masks=None):
    hidden = cell = inputs.new_zeros(module.hidden_size)
    outputs = []
    for step, vector in enumerate(inputs):
        logits = module.weight_ih_l0 @ vector + module.bias_ih_l0
        logits = logits + module.weight_hh_l0 @ (hidden * hidden_mask) + module.bias_hh_l0
        input_gate, forget_gate, update, output_gate = logits.chunk(4)
        update_mask = 1 if update_masks is None else update_masks[step]
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * update.tanh() * update_mask
        hidden = output_gate.sigmoid() * cell.tanh()
        outputs.append(hidden)
    return torch.stack(outputs)


@pytest.mark.parametrize("bidirectional", [True, False])
@pytest.mark.parametrize("hidden_dropout", [0, 0.5])
@pytest.mark.parametrize("update_dropout", [0, 0.5])
@pytest.mark.parametrize("training", [True, False])
def test_lstm_layer_matches_reference(
    bidirectional, hidden_dropout, update_dropout, training, monkeypatch
):
    masks_by_rank = {}

    def record_mask(shape, probability, like):
        masks_by_rank[len(shape)] = sample_dropout_mask(shape, probability, like)
        return masks_by_rank[len(shape)]

    monkeypatch.setattr(lstm, "sample_dropout_mask", record_mask)
    dropouts = {"hidden_dropout": hidden_dropout, "update_dropout": update_dropout}
    layer = lstm.LstmLayer(3, 4, bidirectional=bidirectional, **dropouts)
    inputs = sample_inputs(3, 5, 3)
    actual = randomize_parameters(layer).train(training)(inputs, MASK)[MASK]

    expected = []
    for row, length in enumerate(LENGTHS):
        direction_outputs = []
        for direction, module in enumerate(layer.directions):
            flipped_axes = [0] * direction
            sequence, hidden_mask, update_masks = inputs[row, :length].flip(flipped_axes), 1, None
            if training and hidden_dropout:
                hidden_mask = masks_by_rank[3][direction, row]
            if training and update_dropout:
                update_masks = masks_by_rank[4][direction, :, row]
            outputs = run_reference_lstm(module, sequence, hidden_mask, update_masks)
            direction_outputs.append(outputs.flip(flipped_axes))
        expected.append(torch.cat(direction_outputs, -1))
    assert_values_and_gradients_close(actual, torch.cat(expected), [inputs, *layer.parameters()])


def test_highway_matches_equations_2_to_4():
    encoder = DeepBiLstm(input_dim=3, hidden_dim=2, num_layers=2, highway=True)
    randomize_parameters(encoder)
    states = inputs = sample_inputs(3, 5, 3)
    for index, (layer, gates) in enumerate(zip(encoder.layers, encoder.highways, strict=True)):
        transform = torch.sigmoid(
            states @ gates.transform_gate.weight.T + gates.transform_gate.bias
        )
        carry = torch.sigmoid(states @ gates.carry_gate.weight.T + gates.carry_gate.bias)
        carried = states if index else states @ gates.carry.weight.T
        states = layer(states, MASK) * transform + carried * carry
    actual = encoder(inputs, MASK)[MASK]
    assert_values_and_gradients_close(actual, states[MASK], [inputs, *encoder.parameters()])


def test_self_attention_matches_equations_3_to_5():
    attention = randomize_parameters(ResidualSelfAttention(input_dim=6, num_heads=2))
    inputs, expected = sample_inputs(3, 5, 6), []
    for row, length in enumerate(LENGTHS):
        words, heads = inputs[row, :length], []
        for matrices in attention.queries_keys_values.weight.view(3, 2, 3, 6).unbind(1):
            queries, keys, values = (words @ matrix.T for matrix in matrices)
            heads.append(torch.softmax(queries @ keys.T / math.sqrt(6), -1) @ values)
        expected.append(words + torch.cat(heads, -1) @ attention.merge.weight.T)
    actual, leaves = attention(inputs, MASK)[MASK], [inputs, *attention.parameters()]
    assert_values_and_gradients_close(actual, torch.cat(expected), leaves)


def test_convolutions_match_their_equation_and_ignore_padding():
    encoder = Convolutions(input_dim=3, hidden_dim=4, dilations=[1, 4])
    inputs, lengths = torch.randn(2, 6, 3), torch.tensor([6, 3])
    outputs = encoder(inputs, torch.arange(6) < lengths[:, None])
    for sequence, length, output in zip(inputs, lengths.tolist(), outputs, strict=True):
        states = encoder.project(sequence[:length])
        for dilation, norm, layer in zip([1, 4], encoder.norms, encoder.layers, strict=True):
            normalized, offsets = dict(enumerate(norm(states))), (-dilation, 0, dilation)
            windows = [
                torch.cat([normalized.get(index + offset, torch.zeros(4)) for offset in offsets])
                for index in range(length)
            ]
            states = states + torch.nn.functional.gelu(layer(torch.stack(windows)))
        torch.testing.assert_close(output[:length], encoder.final_norm(states))


def build_character_vocabulary():
    return Vocabulary(tokens_to_add={"token_characters": list("abcd")})


@pytest.mark.parametrize("is_cnn", [True, False])
def test_character_embedders_match_reference(is_cnn):
    embedder = randomize_parameters(
        CharacterCnn(build_character_vocabulary(), embedding_dim=3, num_filters=4)
        if is_cnn
        else CharacterLstm(build_character_vocabulary(), embedding_dim=3, hidden_dim=4)
    )
    word_mask, expected = SPELLINGS[..., 0] != 0, []
    for ids in SPELLINGS[word_mask]:
        embeddings = embedder.embedding.weight[ids[ids != 0]]
        if is_cnn:
            filters = embedder.filters.weight.view(4, 3, 3).transpose(1, 2)
            features = torch.conv1d(embeddings.T[None], filters, embedder.filters.bias, padding=1)
            expected.append(features[0].max(1).values.tanh())
        else:
            expected.append(run_reference_lstm(embedder.lstm, embeddings).sum(0))
    actual, leaves = embedder(SPELLINGS), list(embedder.parameters())
    assert not actual[~word_mask].any()
    assert_values_and_gradients_close(actual[word_mask], torch.stack(expected), leaves)


def test_spelling_truncates_the_middle_of_a_long_word():
    batch = [Tokens(["ab" + "x" * 99 + "cd", "x"]), Tokens(["b"])]
    arrays = CharacterLookup("token_characters", 4).encode(
        batch, SharedVocabulary.from_source(build_character_vocabulary())
    )
    assert arrays["characters"].tolist() == [[[2, 3, 4, 5], [1, 0, 0, 0]], [[3, 0, 0, 0], [0] * 4]]


@pytest.mark.parametrize("diagonal_labels", [False, True])
def test_scorer_matches_equations_5_to_12(diagonal_labels):
    sizes = {"dependent_dim": 5, "head_dim": 4, "num_labels": 6, "arc_dim": 3, "label_dim": 2}
    options = {"activation": Activation.by_name("elu")(), "diagonal_labels": diagonal_labels}
    scorer = randomize_parameters(BiaffineScorer(**sizes, label_dims=(5, 4), **options))
    dependents, heads = sample_inputs(2, 4, 5), sample_inputs(2, 3, 4)
    elu, arc_biaffine = torch.nn.functional.elu, scorer.arc_biaffine

    def score_reference_arc(sentence, dependent_index, head_index):
        dependent = elu(scorer.arc_dependent(dependents[sentence, dependent_index]))
        head = elu(scorer.arc_head(heads[sentence, head_index]))
        linear = torch.cat([arc_biaffine.prior.weight[0], arc_biaffine.bilinear.bias])
        bilinear = dependent @ arc_biaffine.bilinear.weight.T @ head
        return bilinear + linear @ torch.cat([dependent, head]) + arc_biaffine.prior.bias[0]

    def score_reference_labels(sentence, dependent_index, head_index):
        dependent = elu(scorer.label_dependent(dependents[sentence, dependent_index]))
        head = elu(scorer.label_head(heads[sentence, head_index]))
        projection = scorer.label_biaffine.projection
        if diagonal_labels:
            matrices, linear = projection.weight[:, :2].diag_embed(), projection.weight[:, 2:]
            bias = projection.bias
        else:
            weight = projection.weight.view(6, 3, 3)
            matrices, bias = weight[:, :2, :2], weight[:, 2, 2]
            linear = torch.cat([weight[:, :2, 2], weight[:, 2, :2]], 1)
        return dependent @ matrices @ head + linear @ torch.cat([dependent, head]) + bias

    def get_leaves(prefix):
        weights = [weight for name, weight in scorer.named_parameters() if name.startswith(prefix)]
        return [dependents, heads, *weights]

    pairs = torch.cartesian_prod(*map(torch.arange, (2, 4, 3)))
    actual = scorer.score_arcs(scorer.compute_arc_keys(dependents), heads).flatten()
    expected = torch.stack([score_reference_arc(*pair) for pair in pairs])
    assert_values_and_gradients_close(actual, expected, get_leaves("arc"))

    arcs = pairs[torch.randperm(len(pairs))[:13]]
    actual = scorer.score_labels(dependents, heads, arcs)
    expected = torch.stack([score_reference_labels(*arc) for arc in arcs])
    assert_values_and_gradients_close(actual, expected, get_leaves("label"))
    arc_states = dependents[arcs[:, 0], arcs[:, 1]], heads[arcs[:, 0], arcs[:, 2]]
    torch.testing.assert_close(scorer.score_label_pairs(*arc_states), expected)
    head_of_arc = arcs[:, 0] * heads.size(1) + arcs[:, 2]
    actual = scorer.score_label_pairs(arc_states[0], heads.flatten(0, 1), head_of_arc)
    torch.testing.assert_close(actual, expected)


@pytest.fixture
def simulate_cpu(monkeypatch):
    """Return a function that sets the CPU's capabilities, and whether it rounds inputs to bf16."""

    def set_cpu(capabilities, *, has_amx):
        def multiply_matrices(left, right):
            is_rounded = has_amx and MATMUL_SETTINGS.fp32_precision == "bf16"
            if is_rounded:
                left, right = left.bfloat16(), right.bfloat16()
            return torch.matmul(left.double(), right.double()).float()

        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
        monkeypatch.setattr(torch.Tensor, "__matmul__", multiply_matrices)

    torch_precision._is_onednn_faster_and_exact.cache_clear()
    yield set_cpu
    torch_precision._is_onednn_faster_and_exact.cache_clear()


@pytest.mark.parametrize(
    ("capabilities", "has_amx", "expects_onednn"),
    [
        (AMD_AVX512, False, True),
        (AMD_AVX512, True, False),
        (AMD_AVX512 | {"avx512_f": False}, False, False),
        (AMD_AVX512 | {"cpu_name": "Intel Xeon"}, False, False),
    ],
)
def test_fast_matmul_selects_onednn_only_on_amd_avx512_without_bf16_rounding(
    capabilities, has_amx, expects_onednn, simulate_cpu
):
    simulate_cpu(capabilities, has_amx=has_amx)
    original_precision = MATMUL_SETTINGS.fp32_precision
    assert original_precision != "bf16"
    with use_fast_fp32_matmul():
        assert MATMUL_SETTINGS.fp32_precision == ("bf16" if expects_onednn else original_precision)
    assert MATMUL_SETTINGS.fp32_precision == original_precision
    assert torch.get_float32_matmul_precision() == "highest"


def test_fast_matmul_restores_the_precision_setting_after_an_error(simulate_cpu):
    simulate_cpu(AMD_AVX512, has_amx=False)
    original_precision = MATMUL_SETTINGS.fp32_precision
    with pytest.raises(RuntimeError, match="^bf16$"), use_fast_fp32_matmul():
        raise RuntimeError(MATMUL_SETTINGS.fp32_precision)
    assert MATMUL_SETTINGS.fp32_precision == original_precision


@pytest.mark.usefixtures("simulate_cpu")  # only to clear the cached detection
def test_fast_matmul_keeps_fp32_precision_with_the_real_kernels(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: AMD_AVX512)
    left, right = torch.randn(300, 300), torch.randn(300, 300)
    with use_fast_fp32_matmul():
        product = left @ right
    torch.testing.assert_close(product.double(), left.double() @ right.double(), atol=1e-3, rtol=0)


def test_head_selection_scores_pushes_by_arc_probability_and_pops_by_its_complement():
    mask = torch.arange(5) < torch.tensor([4, 5])[:, None]
    scores = torch.randn(2, 5, 5)
    head_selection = HeadSelectionScores.from_log_probabilities(
        compute_head_log_probabilities(scores, mask).numpy()
    )
    unattached = np.array([[[False, True, False, True, False]]])
    actual = torch.from_numpy(head_selection.score_transitions(np.array([[2]]), unattached))[0, 0]
    first, third = scores[0, 1, [2, 0, 3]].softmax(0)[0], scores[0, 3, [2, 0, 1]].softmax(0)[0]
    expected = torch.stack([first, (1 - first) * (1 - third), third])
    torch.testing.assert_close(actual[1:4].exp(), expected)


def test_bilstm_input_dropout_shares_one_mask_across_positions():
    encoder = DeepBiLstm(input_dim=50, hidden_dim=2, num_layers=1, input_dropout=0.5)
    layer_inputs = []
    encoder.layers[0].register_forward_pre_hook(lambda _, inputs: layer_inputs.append(inputs[0]))
    encoder(torch.ones(3, 5, 50), MASK)
    [dropped] = layer_inputs
    assert set(dropped.unique().tolist()) == {0, 2}
    assert (dropped == dropped[:, :1]).all()
    assert (dropped[0] != dropped[1]).any()


def test_vector_dropout_drops_whole_vectors_with_each_embedders_probability():
    embeddings = {name: Embedding(2, 1, weight=torch.ones(1, 2)) for name in "cab"}
    embedder = VectorDropoutEmbedder(token_embedders=embeddings, dropout={"a": 0.5, "c": 0.2})
    ids = {name: {"tokens": torch.zeros(20, 100, dtype=torch.long)} for name in embeddings}
    is_dropped = embedder(ids).view(-1, 3, 2) == 0
    assert torch.equal(is_dropped[..., 0], is_dropped[..., 1])
    assert is_dropped[..., 0].float().mean(0).tolist() == pytest.approx([0.5, 0, 0.2], abs=0.04)
    assert (embedder.eval()(ids) == 1).all()
