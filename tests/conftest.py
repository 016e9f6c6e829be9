import os
import random
import signal

import pytest
import torch
from hypothesis import settings

import xparse
from tests.helpers import ROOT, load_config, train_archive
from xparse.commands.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")
os.chdir(ROOT)  # the fixtures' configs have data paths relative to it
torch.set_num_threads(1)
# Once a test has used transformers' tokenizers, each forked worker would print a warning.
os.environ["TOKENIZERS_PARALLELISM"] = "false"


def pytest_collection_modifyitems(items):
    for item in items:
        if "archives" in item.fixturenames:  # this fixture trains two models
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def seed_generators():
    random.seed(0)
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def archives(tmp_path_factory):
    """Both parsers, trained on the fixtures."""
    return {
        kind: train_archive(load_config(kind), tmp_path_factory.mktemp(kind))
        for kind in ("trees", "graphs")
    }


@pytest.fixture(scope="session")
def parsers(archives):
    return {kind: xparse.load(path) for kind, path in archives.items()}


@pytest.fixture(params=["trees", "graphs"])
def kind(request):
    return request.param


@pytest.fixture
def cli(capfd):
    """A function that runs `xparse` in this process, and returns its status, stdout and stderr."""

    def run_command(*arguments):
        capfd.readouterr()
        return (main(list(map(str, arguments))), *capfd.readouterr())

    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    yield run_command
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture(scope="session")
def built_in():
    return xparse.load()
