"""The parse options `keep_arcs`, `k_best` and `confidence`, in the API and the command."""

import json
import random
import subprocess
import sys

import pytest
import torch

import xparse
from tests.helpers import (
    DEV,
    INPUTS,
    ROOT,
    build_tensors,
    build_tree,
    build_untrained_parser,
    encode_sentences,
    enumerate_trees,
    get_model,
    is_valid,
    load_config,
    parse_conll_text,
)
from xparse import Arc, InputError
from xparse.formats.annotations import GUESSED, GUESSED_LABEL, set_misc_flag
from xparse.text.splitting import split_sentences


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"k_best": 3}])
def test_input_arcs_are_kept_with_random_weights(options):
    parser = build_untrained_parser(load_config("trees", {"model.head_selection": 1}), scale=1)
    trees = [build_tree(heads, ["new"] * len(heads)) for heads in enumerate_trees(4)]
    trees.append(build_tree(range(30)))
    partial_trees = [
        tree.with_arcs(word.arcs * random.randint(0, 1) for word in tree) for tree in trees
    ]
    parses = parser.parse(partial_trees, keep_arcs=True, **options)
    for partial_tree, best in zip(partial_trees, parses, strict=True):
        for parse in (best, *best.alternatives):
            assert is_valid(parse)
            for before, after in zip(partial_tree, parse, strict=True):
                if before.arcs:
                    assert (after.arcs, after.confidence) == (before.arcs, 1)


def test_unlabeled_head_is_kept_and_its_label_is_predicted(parsers):
    [parse] = parsers["trees"].parse([build_tree([0, 1], ["_", "_"])], keep_arcs=True)
    assert parse.words[0].arcs == (Arc(0, "root"),)
    assert parse.words[1].head == 1
    assert parse.words[1].label not in ("_", "root")


def test_keep_arcs_completes_a_partial_tree_and_flags_predicted_arcs(archives, cli, tmp_path):
    # The model would never predict these arcs.
    text = "1 雨 _ NOUN _ _ 0 top\n2 停 _ VERB _ _ -1 _\n3 了 _ AUX _ _ 1 _\n"
    (tmp_path / "partial").write_bytes(text.encode())
    arguments = ["parse", tmp_path / "partial", "-m", archives["trees"]]
    [unconstrained] = parse_conll_text(cli(*arguments)[1])
    assert [word.head for word in unconstrained] == [2, 0, 2]
    trees = parse_conll_text(cli(*arguments, "--keep-arcs", "--k-best", 2)[1])
    assert len(trees) == 2
    for tree in trees:
        assert is_valid(tree)
        assert tree.words[0].arcs == (Arc(0, "top"),)
        assert tree.words[2].head == 1
        assert [word.misc for word in tree] == ["_", "Guessed=Yes", "GuessedLabel=Yes"]


@pytest.mark.parametrize(
    ("heads", "message"),
    [
        ("-1 3 2", "file:2: words 2, 3 form a cycle"),
        ("0 _ 0", "file:3: a tree has one root"),
        ("-1 2 -1", "file:2: word 2 is its own head"),
        ("_ _ 4", "file:3: head 4 is out of range"),
    ],
)
def test_invalid_input_arcs_are_rejected_with_their_line_number(
    heads, message, archives, cli, tmp_path
):
    rows = (
        f"{word_id}\t茶\t_\tNOUN\t_\t_\t{head}\tx\t_\t_\n"
        for word_id, head in enumerate(heads.split(), 1)
    )
    (tmp_path / "file").write_bytes("".join(rows).encode())
    status, output, errors = cli("parse", tmp_path / "file", "-m", archives["trees"], "--keep-arcs")
    assert (status, output) == (1, "")
    assert message in errors


@pytest.mark.parametrize("options", [{"keep_arcs": True}, {"k_best": 2}])
def test_graph_model_rejects_tree_options(options, parsers):
    with pytest.raises(InputError, match="for tree models"):
        parsers["graphs"].parse([build_tree([0])], **options)


def test_k_best_trees_are_distinct_valid_and_sorted_by_probability(archives):
    sentences = [build_tree([0]), build_tree([0, 1]), *xparse.read_conll(DEV["trees"])]
    parses = xparse.load(archives["trees"], beam_size=30).parse(sentences, k_best=4)
    assert [len(parse.alternatives) for parse in parses[:3]] == [0, 1, 3]
    for best in parses:
        trees = [best, *best.alternatives]
        assert len({tuple(word.head for word in tree) for tree in trees}) == len(trees)
        assert all(map(is_valid, trees))
        log_probabilities = [tree.log_probability for tree in trees]
        assert log_probabilities == sorted(log_probabilities, reverse=True)


@pytest.mark.slow
def test_confident_model_still_returns_k_trees(built_in):
    parses = built_in.parse(xparse.read_conll(ROOT / "tools/data/everyday.conllu"), k_best=2)
    assert {len(parse.alternatives) for parse in parses} == {1}


def test_k_best_trees_agree_in_conll_and_json(archives, cli):
    arguments = ["parse", INPUTS / "clean.conllu", "-m", archives["trees"], "--k-best", 2]
    trees = parse_conll_text(cli(*arguments)[1])
    assert [tree.extra_lines[-2][1] for tree in trees] == ["# rank = 1", "# rank = 2"] * 2
    first = json.loads(cli(*arguments, "--json")[1].split("\n")[0])
    heads = [[word.head for word in tree] for tree in trees[:2]]
    assert [first["heads"], first["alternatives"][0]["heads"]] == heads


def test_confidences_agree_in_the_api_json_and_misc(kind, archives, parsers, cli, tmp_path):
    parser, arguments = parsers[kind], ["-m", archives[kind], "--confidence"]
    parses = parser.parse(xparse.read_conll(DEV[kind], parser.layout))
    lines = cli("parse", DEV[kind], "-m", archives[kind], "--json")[1].splitlines()
    cli("parse", DEV[kind], *arguments, "-o", tmp_path / "output")
    outputs = xparse.read_conll(tmp_path / "output", parser.layout)
    for parse, line, output in zip(parses, lines, outputs, strict=True):
        pairs = [pair for word in parse for pair in word.confidences]
        assert len(pairs) == len(list(parse.iterate_arcs()))
        assert all(0 < value <= 1 for pair in pairs for value in pair)
        assert json.loads(line)["arc_confidences"] == [round(pair.arc, 3) for pair in pairs]
        assert output.extra_lines[-1][1] == f"# confidence = {parse.confidence:.3f}"
        assert f"LabelConfidence={pairs[0].label:.3f}" in output.words[0].misc
    _, reparsed, _ = cli("parse", tmp_path / "output", *arguments)
    assert reparsed.encode() == (tmp_path / "output").read_bytes()


def test_head_selection_confidence_is_the_softmax_with_temperature():
    options = {"model.head_selection": 1, "model.confidence_temperature": 3}
    parser = build_untrained_parser(load_config("trees", options), scale=0.5)
    scorer, sentences = get_model(parser).scorer, list(xparse.read_conll(DEV["trees"]))
    for sentence, parse in zip(sentences, parser.parse(sentences, k_best=2), strict=True):
        states = encode_sentences(parser, [sentence]).states
        [logits] = scorer.score_word_heads(scorer.compute_arc_keys(states), states)
        weights = (logits / 3).exp().detach().fill_diagonal_(0).numpy()
        for tree in (parse, *parse.alternatives):
            expected = [
                weights[word, head] / weights[word].sum() for word, head, _ in tree.iterate_arcs()
            ]
            assert [word.confidences[0].arc for word in tree] == pytest.approx(expected, abs=1e-5)


def test_trained_model_is_more_confident_than_an_untrained_one(kind, parsers):
    sentences = list(xparse.read_conll(DEV[kind], parsers[kind].layout))
    before = build_untrained_parser(load_config(kind)).parse(sentences)
    after = parsers[kind].parse(sentences)
    assert max(parse.confidence for parse in before) < min(parse.confidence for parse in after)


def test_guessed_arcs_are_excluded_from_the_loss():
    parser = build_untrained_parser(load_config("trees", {"model.head_selection": 1}), scale=0.5)

    def compute_loss(labels, guessed):
        sentence = set_misc_flag(build_tree([2, 0, 2], labels), GUESSED, guessed)
        return get_model(parser)(**build_tensors(parser, [sentence]))["loss"]

    first, second = ["nsubj", "root", "obj"], ["obj", "root", "obj"]
    assert compute_loss(first, [False] * 3) != compute_loss(second, [False] * 3)
    torch.testing.assert_close(
        *(compute_loss(labels, [True, False, False]) for labels in (first, second))
    )
    assert (
        compute_loss(first, [False] * 3)
        > compute_loss(first, [True, False, False])
        > compute_loss(first, [True] * 3)
        == 0
    )


def test_guessed_label_is_excluded_from_the_loss_but_its_head_is_not():
    parser = build_untrained_parser(load_config("trees"), scale=0.5)

    def compute_loss(heads, label):
        sentence = set_misc_flag(
            build_tree(heads, [label, "root", "obj"]), GUESSED_LABEL, [True, False, False]
        )
        return get_model(parser)(**build_tensors(parser, [sentence]))["loss"]

    assert (
        compute_loss([2, 0, 2], "nsubj")
        == compute_loss([2, 0, 2], "obj")
        != compute_loss([3, 0, 2], "obj")
    )


@pytest.mark.slow
def test_k_best_output_passes_the_ud_validator(cli, tmp_path):
    (tmp_path / "text").write_bytes("小猫喝茶。她\u200b笑了。\u200b".encode())
    cli("parse", "--text", tmp_path / "text", "--k-best", 3, "-o", tmp_path / "out")
    ids = [tree.get_comment("sent_id") for tree in xparse.read_conll(tmp_path / "out")]
    assert ids == ["1", "1-rank2", "1-rank3", "2", "2-rank2", "2-rank3"]
    validator = [sys.executable, "-c", "from udtools.cli import main; exit(main())"]
    result = subprocess.run(
        [*validator, "--lang", "zh", "--level", "2", tmp_path / "out"], capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()


def test_keep_arcs_on_raw_text_flags_every_arc_as_guessed(built_in):
    [parse] = built_in.stream(split_sentences(["小猫在院子里喝牛奶。"], "text"), keep_arcs=True)
    assert all("Guessed=Yes" in word.misc for word in parse)
    assert parse.confidence < 1
