"""Transfer learning: initializing a model from a trained archive."""

import shutil

import pytest
from allennlp.common import Params
from allennlp.common.checks import ConfigurationError

import xparse
from tests.helpers import (
    FIXTURES,
    ROOT,
    build_untrained_parser,
    get_model,
    is_valid,
    load_config,
    load_config_with,
    train_archive,
)

TARGET_DATA = FIXTURES / "recipes.train.conllu"
ROW_NAMESPACES = {
    "token_embedder_tokens.weight": "tokens",
    "token_embedder_pos.weight": "pos",
    "token_embedder_characters.embedding.weight": "token_characters",
    "label_biaffine.projection.weight": "labels",
    "label_biaffine.projection.bias": "labels",
    "output.weight": "labels",
    "output.bias": "labels",
}


def load_transfer_config(directory, kind, archive, settings=""):
    settings += f"source_archive:: '{archive}', train_data_path: '{TARGET_DATA}'"
    if kind == "graphs":
        settings += ", dataset_reader+: { allow_trees: true }"
    return load_config_with(directory, kind, settings)


def get_rows_by_token(model, name):
    weight = dict(model.named_parameters())[name].data
    if namespace := ROW_NAMESPACES.get(name.partition(".")[2]):
        ids = model.vocab.get_token_to_index_vocabulary(namespace)
        return {token: weight.view(len(ids), -1)[index] for token, index in ids.items()}
    return {"all": weight}


@pytest.mark.parametrize("keep_scorer", ["false", "true"])
@pytest.mark.parametrize("vocabulary", ["", "vocabulary: {},"], ids=["extended", "reordered"])
def test_weights_are_copied_by_token_and_the_scorer_only_with_keep_scorer(
    kind, keep_scorer, vocabulary, archives, parsers, tmp_path
):
    settings = f"keep_scorer:: {keep_scorer}, {vocabulary}"
    target = get_model(
        build_untrained_parser(load_transfer_config(tmp_path, kind, archives[kind], settings))
    )
    source = get_model(parsers[kind])
    for namespace, token in [("tokens", "先"), ("labels", "obl:patient"), ("pos", "CCONJ")]:
        source_ids = source.vocab.get_token_to_index_vocabulary(namespace)
        target_ids = target.vocab.get_token_to_index_vocabulary(namespace)
        assert token in target_ids
        assert token not in source_ids
        if not vocabulary:
            assert source_ids.keys() < target_ids.keys()

    for name, _ in source.named_parameters():
        source_rows, target_rows = get_rows_by_token(source, name), get_rows_by_token(target, name)
        shared_tokens = source_rows.keys() & target_rows.keys()
        equalities = {source_rows[token].equal(target_rows[token]) for token in shared_tokens}
        assert equalities <= {keep_scorer == "true" or not name.startswith("scorer.")}, name


@pytest.mark.slow
@pytest.mark.parametrize("keep_scorer", ["false", "true"])
def test_pair_labeler_is_copied_only_with_keep_scorer(keep_scorer, tmp_path):
    labeler = "model+: { pair_labeler: { hidden_dim: 4 } }, trainer+: { num_epochs: 1 },"
    archive = train_archive(load_config_with(tmp_path, "graphs", labeler), tmp_path / "run")
    settings = f"{labeler} keep_scorer:: {keep_scorer},"
    source = get_model(xparse.load(archive))
    target = get_model(
        build_untrained_parser(load_transfer_config(tmp_path, "graphs", archive, settings))
    )
    for name, _ in source.pair_labeler.named_parameters("pair_labeler"):
        source_rows, target_rows = get_rows_by_token(source, name), get_rows_by_token(target, name)
        equalities = {source_rows[token].equal(target_rows[token]) for token in source_rows}
        assert equalities == {keep_scorer == "true"}, name


def test_result_loads_without_its_source_and_can_be_transferred_again(archives, tmp_path):
    source = shutil.copy(archives["trees"], tmp_path / "source.tar.gz")
    archive = train_archive(load_config("recipes", SOURCE_ARCHIVE=str(source)), tmp_path / "run")
    source.unlink()
    [parse] = xparse.load(archive).parse([["把", "面", "切开"]], tags=[["ADP", "NOUN", "VERB"]])
    assert [word.label for word in parse] == ["case", "obl:patient", "root"]
    second_transfer = build_untrained_parser(load_config("recipes", SOURCE_ARCHIVE=str(archive)))
    assert is_valid(second_transfer.parse([parse])[0])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.initializer.regexes.0.0": "encodr"}, "'encodr' matches no parameter"),
        ({"model.decoder.hidden_dim": 5}, "needs the source model's sizes"),
        ({"model.encoder.num_layers": 2}, "has no parameter encoder.layers.1"),
        ({"model.attention": None}, "this model lacks, such as attention"),
    ],
)
def test_config_that_mismatches_the_source_is_rejected(overrides, message, archives):
    with pytest.raises(ConfigurationError, match=message):
        build_untrained_parser(
            load_config("recipes", overrides, SOURCE_ARCHIVE=str(archives["trees"]))
        )


def test_transfer_config_differs_from_the_source_config_only_in_initialization():
    source, transfer = (
        Params.from_file(ROOT / "training_configs" / name, ext_vars={"SOURCE_ARCHIVE": "old"})
        for name in ("stack_pointer.jsonnet", "stack_pointer_transfer.jsonnet")
    )
    [[_, initializer]] = transfer["model"].as_dict().pop("initializer")["regexes"]
    assert initializer == {"type": "from_archive", "archive_file": "old", "keep_scorer": False}
    assert transfer["vocabulary"]["directory"] == "old"
    for key in ("text_field_embedder", "attention", "encoder", "decoder", "scorer"):
        assert source["model"][key].as_dict() == transfer["model"][key].as_dict()


@pytest.mark.slow
def test_source_archive_accepts_a_built_in_name(built_in, tmp_path):
    settings = f"""
        source_archive:: 'builtin', keep_scorer:: true, train_data_path: '{TARGET_DATA}',
        model+: {{ parser+: {{ encoder+: {{ hidden_dim: 110 }} }} }},
    """
    parser = build_untrained_parser(
        load_config_with(tmp_path, ROOT / "training_configs/text_to_trees", settings)
    )
    source_bigrams = built_in.word_encoder.runner.vocabulary["bigrams"].keys()
    assert parser.word_encoder.runner.vocabulary["bigrams"].keys() >= source_bigrams
    text = "学生们在图书馆阅读小说。"
    assert parser.parse_text(text) == built_in.parse_text(text)
