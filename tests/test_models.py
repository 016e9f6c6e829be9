"""The losses and parses of the tree and graph models, with untrained weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from allennlp.common import Params
from allennlp.common.checks import ConfigurationError
from torch.nn.functional import cross_entropy, logsigmoid

from tests.helpers import (
    DEV,
    ROOT,
    build_tensors,
    build_untrained_parser,
    encode_sentences,
    get_model,
    is_valid,
    load_config,
    load_config_with,
)
from xparse import read_conll
from xparse.decoding.transitions import batch_oracle_steps
from xparse.formats.tokens import build_sentence

ROOT_LABEL = {"trees": "root", "graphs": "Root"}
# These configs need an archive or a download, or do not define a parser.
EXCLUDED_SUFFIXES = ("transfer", "bert", "distributed", "tagger")
PARSER_CONFIGS = sorted(
    path.stem
    for path in (ROOT / "training_configs").glob("*.jsonnet")
    if not path.stem.endswith(EXCLUDED_SUFFIXES)
)


def read_dev_set(kind):
    return list(read_conll(DEV[kind], "tree" if kind == "trees" else "semeval"))


def build_noun_sentence(word_count):
    forms = [chr(0x4E00 + index) for index in range(word_count)]
    return build_sentence(forms, ["NOUN"] * word_count)


@pytest.mark.parametrize("scale", [0, 0.3, 30])
def test_random_weights_give_valid_parses_with_vocabulary_labels(kind, scale):
    parser = build_untrained_parser(load_config(kind), scale=scale)
    labels = get_model(parser).vocab.get_token_to_index_vocabulary("labels")
    sentences = [*read_dev_set(kind), build_noun_sentence(1), build_noun_sentence(40)]
    for parse in parser.parse(sentences):
        assert is_valid(parse)
        for _, head, label in parse.iterate_arcs():
            assert label in labels
            assert (label == ROOT_LABEL[kind]) == (head == 0)


def test_nan_weights_give_valid_parses(kind):
    parser = build_untrained_parser(load_config(kind))
    get_model(parser).root.data.fill_(torch.nan)
    assert all(map(is_valid, parser.parse(read_dev_set(kind))))


@pytest.mark.parametrize(
    ("kind", "overrides"),
    [("trees", {}), ("trees", {"model.beam_size": 3, "model.head_selection": 1}), ("graphs", {})],
)
def test_loss_and_parse_are_independent_of_the_batch(kind, overrides):
    parser = build_untrained_parser(load_config(kind, overrides), scale=0.5)
    model, sentences = get_model(parser), read_dev_set(kind)
    batched = model(**build_tensors(parser, sentences))
    unbatched = [model(**build_tensors(parser, [sentence])) for sentence in sentences]
    assert batched["parses"] == [output["parses"][0] for output in unbatched]
    lengths = list(map(len, sentences))
    total = sum(output["loss"] * length for output, length in zip(unbatched, lengths, strict=True))
    torch.testing.assert_close(batched["loss"], total / sum(lengths))


@pytest.mark.parametrize(
    ("higher_order", "separate_roles"), [(True, True), (True, False), (False, False)]
)
def test_tree_loss_matches_reference_transition_system(higher_order, separate_roles):
    overrides = {
        "model.decoder.grandparent": higher_order,
        "model.decoder.sibling": higher_order,
        "model.decoder.separate_roles": separate_roles,
        "model.decoder.residual": separate_roles,
    }
    parser = build_untrained_parser(load_config("trees", overrides), scale=0.5)
    model, sentence = get_model(parser), read_dev_set("trees")[0]
    assert [word.head for word in sentence] == [2, 0, 2, 5, 6, 2, 2]
    batch = build_tensors(parser, [sentence])
    states = encode_sentences(parser, [sentence]).states

    weight = model.decoder.project.weight
    matrices = weight.chunk(3) if separate_roles else [weight] * 3
    stack, last_child, lstm_state, expected = [0], {}, None, 0
    for transition in [2, 1, 1, 3, 3, 6, 5, 4, 4, 5, 6, 7, 7]:
        top, grandparent = stack[-1], [0, *stack][-2]
        summed = matrices[0] @ states[0, top] + higher_order * matrices[1] @ states[0, grandparent]
        if higher_order and top in last_child:
            summed = summed + matrices[2] @ states[0, last_child[top]]
        inputs = torch.nn.functional.elu(summed + model.decoder.bias)
        output, lstm_state = model.decoder.lstm.directions[0](inputs[None, None], lstm_state)
        output = output + separate_roles * inputs
        scores = model.scorer.score_arcs(model.scorer.compute_arc_keys(states), output)[0, :, 0]
        expected = expected - scores.log_softmax(0)[transition]  # eq. 2, over all words
        if transition == top:
            stack.pop()
            continue
        label_scores = model.scorer.score_labels(states, output, torch.tensor([[0, transition, 0]]))
        expected = expected + cross_entropy(label_scores, batch["arcs"][transition - 1, 3:])
        last_child[top] = transition
        stack.append(transition)
    torch.testing.assert_close(model(**batch)["loss"], expected / 7)


def test_beam_search_labels_each_arc_from_its_push_step():
    parser = build_untrained_parser(load_config("trees"), scale=0.5)
    # Each two-word tree has one derivation, so the oracle's steps equal the search's.
    best = parser.parse([build_noun_sentence(6), build_noun_sentence(2)], k_best=2)[1]
    for parse in (best, *best.alternatives):
        model, states = get_model(parser), encode_sentences(parser, [parse]).states
        heads = [word.head for word in parse]
        oracle = batch_oracle_steps([heads], 3)
        outputs = model.decoder(model.decoder.project(states), torch.tensor(oracle.contexts))
        scores = model.scorer.score_label_pairs(states[0, 1:], outputs[0, oracle.push_steps[0, 1:]])
        masked = parser.decoder.labels.mask_scores(scores.detach().numpy(), np.array(heads))
        expected = torch.from_numpy(masked).softmax(-1).amax(-1).tolist()
        assert [word.confidences[0].label for word in parse] == pytest.approx(expected, abs=1e-5)
    assert len(best.alternatives) == 1


def test_incremental_decoder_outputs_match_teacher_forcing():
    decoder = get_model(build_untrained_parser(load_config("trees"), scale=0.5)).decoder
    contexts = torch.tensor(batch_oracle_steps([[2, 0, 2, 5, 2]], 6).contexts)
    projected, state = decoder.project(torch.randn(1, 6, 32)), (torch.zeros(1, 1, 16),) * 2
    for step, expected in enumerate(decoder(projected, contexts).unbind(1)):
        output, state = decoder.run_step(projected, contexts[..., [step]], state)
        torch.testing.assert_close(output[:, 0], expected)


@pytest.mark.parametrize(("head_selection", "smoothing"), [(0, 0), (0.4, 0.1)])
def test_graph_loss_matches_equations_14_to_20(head_selection, smoothing):
    options = {"label_weight": 0.3, "head_selection": head_selection, "label_smoothing": smoothing}
    overrides = {f"model.{name}": value for name, value in options.items()}
    parser = build_untrained_parser(load_config("graphs", overrides), scale=0.5)
    model, sentence = get_model(parser), read_dev_set("graphs")[1]
    batch = build_tensors(parser, [sentence])
    states = encode_sentences(parser, [sentence]).states
    scores = model.scorer.score_arcs(model.scorer.compute_arc_keys(states), states)[0]
    gold = {(word, head) for word, head, _ in sentence.iterate_arcs()}

    gated, edge_loss, gate_decisions = torch.zeros_like(states), 0, set()
    for word in range(1, len(sentence) + 1):
        heads = sorted(set(range(len(sentence) + 1)) - {word})
        is_gold = [(word, head) in gold for head in heads]
        edge_loss = edge_loss - head_selection * scores[word, heads].log_softmax(0)[is_gold].mean()
        for head in heads:
            score = scores[word, head]
            edge_loss = edge_loss - logsigmoid(score if (word, head) in gold else -score)
            gate_decisions.add(bool(score.sigmoid() >= 0.5))
            if score.sigmoid() >= 0.5:
                gated[0, word] += score.sigmoid() * states[0, head]
    assert gate_decisions == {True, False}
    label_states = torch.cat([states, gated], -1)
    label_scores = model.scorer.score_labels(label_states, label_states, batch["arcs"][:, :3])
    label_loss = cross_entropy(
        label_scores, batch["arcs"][:, 3], reduction="sum", label_smoothing=smoothing
    )
    expected = (0.3 * label_loss + 0.7 * edge_loss) / len(sentence)
    torch.testing.assert_close(model(**batch)["loss"], expected)


def test_pair_labeler_detaches_inputs_and_averages_label_logits():
    overrides = {"model.pair_labeler": {"hidden_dim": 5}, "model.label_weight": 1}
    parser = build_untrained_parser(
        load_config("graphs", overrides | {"model.label_smoothing": 0}), scale=0.5
    )
    model, sentence = get_model(parser), build_noun_sentence(9)
    [parse] = parser.parse([sentence])
    batch = build_tensors(parser, [parse])
    labeler, arcs = model.pair_labeler, batch["arcs"]
    embeddings = [model.root, *model.text_field_embedder(batch["tokens"])[0]]

    def average_children(node):
        children = [embeddings[word] for word, head, _ in parse.iterate_arcs() if head == node]
        return sum(children, torch.zeros_like(model.root)) / max(len(children), 1)

    hidden = [
        labeler.pair(torch.cat([embeddings[word], embeddings[head], average_children(word)]))
        + labeler.distance.weight[min(max(word - head, -6), 6) + 6]
        for word, head, _ in parse.iterate_arcs()
    ]
    pair_scores = labeler.output(torch.nn.functional.gelu(torch.stack(hidden)))
    states = model.score_edges(*encode_sentences(parser, [parse])[1:]).label_states
    biaffine_scores = model.scorer.score_labels(states, states, arcs[:, :3])

    pair_loss = cross_entropy(pair_scores, arcs[:, 3], reduction="sum")
    biaffine_loss = cross_entropy(biaffine_scores, arcs[:, 3], reduction="sum")
    loss = model(**batch)["loss"]
    torch.testing.assert_close(loss, (pair_loss + biaffine_loss) / 9)
    torch.testing.assert_close(
        torch.autograd.grad(loss, model.root), torch.autograd.grad(biaffine_loss / 9, model.root)
    )

    forbidden = torch.from_numpy(~parser.decoder.labels.get_allowed_mask(arcs[:, 2].numpy()))
    mean_scores = (pair_scores + biaffine_scores) / 2
    best = mean_scores.masked_fill(forbidden, -torch.inf).softmax(-1).max(-1)
    assert torch.equal(best.indices, arcs[:, 3])
    actual = [confidence.label for word in parse for confidence in word.confidences]
    assert actual == pytest.approx(best.values.tolist(), abs=1e-5)


def test_edge_count_decreases_with_the_threshold():
    parser = build_untrained_parser(load_config("graphs"), scale=0.5)
    sentences, edge_counts = read_dev_set("graphs"), []
    for threshold in (0.01, 0.5, 1 - 1e-9):
        parser.decoder = replace(parser.decoder, threshold=threshold)
        parses = parser.parse(sentences)
        edge_counts.append(sum(len(word.arcs) for parse in parses for word in parse))
    assert edge_counts[0] > edge_counts[1] > edge_counts[2] == sum(map(len, sentences))


@pytest.mark.parametrize("gate", [True, False])
def test_label_loss_backpropagates_to_the_edge_scorer_only_through_the_gate(gate):
    parser = build_untrained_parser(
        load_config("graphs", {"model.label_weight": 1, "model.gate": gate}), scale=0.5
    )
    get_model(parser).train()(**build_tensors(parser, read_dev_set("graphs")))["loss"].backward()
    assert bool(get_model(parser).scorer.arc_biaffine.bilinear.weight.grad.any()) == gate


def test_bf16_gradient_approximates_fp32_gradient(kind):
    parser = build_untrained_parser(load_config(kind), scale=0.2)
    model, gradients = get_model(parser).train(), []
    for model.train_in_bf16 in (False, True):
        torch.manual_seed(0)
        loss = model(**build_tensors(parser, read_dev_set(kind)))["loss"]
        parameter_gradients = torch.autograd.grad(loss, list(model.parameters()))
        gradients.append(torch.cat([gradient.flatten() for gradient in parameter_gradients]))
    fp32, bf16 = gradients
    assert 0 < (fp32 - bf16).norm() < 0.1 * fp32.norm()


def test_models_accept_allennlp_embedders_and_encoders(kind):
    character_embedder = {
        "type": "character_encoding",
        "embedding": {"embedding_dim": 4, "vocab_namespace": "token_characters"},
        "encoder": {"type": "boe", "embedding_dim": 4},
    }
    overrides = {
        "dataset_reader.token_indexers": {"tokens": {"type": "single_id"}, "c": "characters"},
        "vocabulary": {},
        "model.initializer": {},
        "model.text_field_embedder": {
            "token_embedders": {"tokens": {"embedding_dim": 28}, "c": character_embedder}
        },
        "model.encoder": {"type": "gru", "input_size": 32, "hidden_size": 7, "bidirectional": True},
    }
    parser = build_untrained_parser(load_config(kind, overrides))
    assert is_valid(parser.parse([["没有", "词性"]])[0])
    assert get_model(parser).train()(**build_tensors(parser, read_dev_set(kind)))["loss"] > 0


def test_tags_setting_accepts_null_and_requires_the_xpos_column(kind, tmp_path):
    parser = build_untrained_parser(load_config_with(tmp_path, kind, "tags:: null"))
    assert is_valid(parser.parse([["好", "吧"]])[0])
    with pytest.raises(ValueError, match=r"train.conllu?:1: this model needs XPOS"):
        build_untrained_parser(load_config_with(tmp_path, kind, "tags:: 'xpos'"))


def test_dimensions_are_validated_at_construction(kind):
    with pytest.raises(ConfigurationError, match="input_dim.*32 and 5"):
        build_untrained_parser(load_config(kind, {"model.encoder.input_dim": 5}))


@pytest.mark.slow
@pytest.mark.parametrize("name", PARSER_CONFIGS)
def test_every_shipped_config_builds_a_model_that_parses(name):
    kind = "trees" if name.startswith("stack_pointer") or name.endswith("trees") else "graphs"
    path = ROOT / "training_configs" / f"{name}.jsonnet"
    parser = build_untrained_parser(Params.from_file(path, {"train_data_path": str(DEV[kind])}))
    assert is_valid(parser.parse([build_noun_sentence(3)])[0])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_parses_match_cpu_parses(kind):
    parser = build_untrained_parser(load_config(kind), scale=0.5)
    expected = parser.parse(read_dev_set(kind))
    get_model(parser).cuda()
    assert parser.parse(read_dev_set(kind)) == expected
