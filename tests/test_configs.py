"""Every config in `training_configs/` builds its data loaders, model and trainer."""

import pytest
from allennlp.commands.train import TrainModel
from allennlp.common import Params

from tests.helpers import DEV, FIXTURES, ROOT
from tests.test_pretrained import write_bert_encoder

pytestmark = pytest.mark.slow

CONFIGS = ROOT / "training_configs"
TRANSFER_CONFIG = CONFIGS / "stack_pointer_transfer.jsonnet"
DATA_PATHS = f"""{{
    train_data_path:
        if $.reader == 'semeval2016_graphs' then '{DEV["graphs"]}' else '{DEV["trees"]}',
    validation_data_path: self.train_data_path,
}}"""


@pytest.fixture(scope="module")
def encoder_directory(tmp_path_factory):
    return write_bert_encoder(tmp_path_factory.mktemp("configs") / "encoder")


def assert_trainable(config_text, directory, **variables):
    """Build the jsonnet `config_text` in `directory`, and backpropagate one batch's loss."""
    path = directory / "config.jsonnet"
    path.write_text(config_text, encoding="utf-8")
    params = Params.from_file(path, ext_vars=variables)
    for key in ("distributed", "include_in_archive"):  # `allennlp train` consumes them first
        params.pop(key, None)
    training = TrainModel.from_params(params, serialization_dir=str(directory), local_rank=0)
    loss = training.model.train()(**next(iter(training.trainer.data_loader)))["loss"]
    assert 0 < loss.item() < float("inf")
    loss.backward()
    for group in training.trainer.optimizer.param_groups:
        assert any(parameter.grad is not None for parameter in group["params"])


@pytest.mark.parametrize(
    "path", sorted(set(CONFIGS.glob("*.jsonnet")) - {TRANSFER_CONFIG}), ids=lambda path: path.stem
)
def test_config_builds_a_trainable_model(path, encoder_directory, tmp_path):
    config_text = f"""
        local config = (import '{path}') + {DATA_PATHS};
        if !std.objectHasAll(config, 'pretrained') then config else config {{
            pretrained:: '{encoder_directory}',
            word_dim:: 16,
            adapters:: true,  // as with the default encoder
            word_embedder+:: {{
                [if 'last_layers' in config.word_embedder then 'last_layers']: 2,
                [if 'frozen_layers' in config.word_embedder then 'frozen_layers']: 1,
            }},
        }}
    """
    assert_trainable(config_text, tmp_path)


def test_transfer_config_builds_a_trainable_model(archives, tmp_path):
    config_text = f"""
        (import '{TRANSFER_CONFIG}') + (import '{FIXTURES}/tiny.libsonnet') + {DATA_PATHS}
        + {{ model+: {{ decoder+: {{ hidden_dim: 16 }} }} }}
    """
    assert_trainable(config_text, tmp_path, SOURCE_ARCHIVE=str(archives["trees"]))
