"""A Parser in other processes and in containers."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

import xparse
from tests.helpers import DEV, FIXTURES
from xparse import InputError
from xparse.archives.files import TAGGER, repack_archive, resolve_archive
from xparse.backends import cpu_count, onnx_backend
from xparse.backends.torch_backend import TorchBackend
from xparse.export import export_archive

ARCHIVES = FIXTURES / "archives" / "format-1"
TEXT = "小猫在院子里喝牛奶。"
SENTENCES = list(xparse.read_conll(DEV["trees"]))


@pytest.fixture(scope="module")
def exported_encoder(tmp_path_factory):
    export_archive(
        ARCHIVES / "encoder.tar.gz", path := tmp_path_factory.mktemp("export") / "model.tar.gz"
    )
    return path


@pytest.fixture(params=["builtin", "exported_encoder", "encoder", "text"])
def archive(request):
    """Return an archive for either backend, with or without a pretrained encoder."""
    if request.param == "exported_encoder":
        return request.getfixturevalue(request.param)
    return "builtin" if request.param == "builtin" else ARCHIVES / f"{request.param}.tar.gz"


@pytest.mark.slow
def test_parser_pickles_before_and_after_first_parse(archive):
    parser = xparse.load(archive)
    unused_copy = pickle.loads(pickle.dumps(parser))
    expected = parser.parse(SENTENCES)
    assert unused_copy.parse(SENTENCES) == expected
    assert pickle.loads(pickle.dumps(parser)).parse(SENTENCES) == expected


@pytest.mark.slow
@pytest.mark.parametrize("start_method", ["spawn", "forkserver"])
def test_used_parser_runs_in_a_process_pool(start_method, built_in):
    expected = built_in.parse_text(TEXT)
    with ProcessPoolExecutor(1, multiprocessing.get_context(start_method)) as pool:
        assert pool.submit(built_in.parse_text, TEXT).result(120) == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", ["builtin", "exported_encoder"])
def test_first_parse_imports_no_module(name, request):
    """A fork during an import would leave that module's lock held in the child."""
    script = f"""
import sys, xparse
parser = xparse.load(sys.argv[1])
modules = set(sys.modules)
parser.parse([["小猫", "睡"]] * 500, tags=[["NN", "VV"]] * 500)
if parser.reads_text:
    parser.parse_text("{TEXT}他們用 iPhone。" * 100, dictionary=["小猫"], k_best=2)
print(sorted(set(sys.modules) - modules))
"""
    path = name if name == "builtin" else request.getfixturevalue(name)
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "[]\n"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_child_parses_after_fork_during_session_creation(built_in, monkeypatch):
    parser, expected = xparse.load(), built_in.parse_text(TEXT)
    session_class, is_creating = onnx_backend.Session, threading.Event()

    def create_session(*arguments):
        is_creating.set()
        return session_class(*arguments)

    monkeypatch.setattr(onnx_backend, "Session", create_session)
    thread = threading.Thread(target=parser.parse_text, args=[TEXT])
    thread.start()
    assert is_creating.wait(60)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(parser.parse_text(TEXT) != expected), daemon=True
    )
    child.start()
    child.join(60)
    thread.join()
    assert child.exitcode == 0


@pytest.mark.slow
def test_exported_archives_load_without_a_temporary_directory(built_in, tmp_path, monkeypatch):
    with_tagger = tmp_path / "model.tar.gz"
    repack_archive("builtin", {TAGGER: resolve_archive("builtin")}, with_tagger)
    expected = xparse.load(with_tagger).parse_text(TEXT)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    assert xparse.load().parse_text(TEXT) == built_in.parse_text(TEXT)
    assert xparse.load(with_tagger).parse_text(TEXT) == expected
    assert xparse.load(with_tagger, tagger=with_tagger).parse_text(TEXT) == expected


def test_damaged_tagger_error_names_its_parent_archive(tmp_path):
    (tmp_path / "damaged").write_bytes(b"damaged")
    repack_archive(
        ARCHIVES / "text.tar.gz", {TAGGER: tmp_path / "damaged"}, tmp_path / "model.tar.gz"
    )
    with pytest.raises(InputError, match="model.tar.gz/tagger.tar.gz: not a model archive"):
        xparse.load(tmp_path / "model.tar.gz")


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    """Return a function that writes the cgroup files of a process on a host with 64 CPUs."""
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(cpu_count, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(cpu_count, "_CGROUP_MOUNT", tmp_path)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def write_files(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n", encoding="utf-8")

    return write_files


CGROUP_V1 = {"cgroup": "3:cpuset:/\n2:cpu,cpuacct:/docker/a", "cpu/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"cgroup": "0::/", "cpu.max": "max 100000"}, 64),
        ({"cgroup": "0::/", "cpu.max": "250000 100000"}, 3),
        ({"cgroup": "0::/", "cpu.max": "10000 100000"}, 1),
        ({"cgroup": "0::/", "cpu.max": "9900000 100000"}, 64),
        ({"cgroup": "0::/a/b", "a/cpu.max": "100000 50000", "a/b/cpu.max": "800000 100000"}, 2),
        (CGROUP_V1 | {"cpu/cpu.cfs_quota_us": 400000}, 4),
        (CGROUP_V1 | {"cpu/cpu.cfs_quota_us": -1}, 64),
    ],
)
def test_thread_count_is_the_lowest_cgroup_quota(files, expected, write_cgroups, monkeypatch):
    write_cgroups(files)
    assert cpu_count.get_thread_count() == expected
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert cpu_count.get_thread_count() == 7


def test_both_backends_respect_the_quota(built_in, write_cgroups):
    write_cgroups({"cgroup": "0::/", "cpu.max": "100000 100000"})
    thread_ids = built_in.backend.map(lambda _: threading.get_ident(), range(8))
    assert set(thread_ids) == {threading.get_ident()}
    torch.set_num_threads(4)
    try:
        backend = TorchBackend(torch.nn.Linear(1, 1))
        assert backend.map(lambda _: torch.get_num_threads(), [0]) == [1]
        assert torch.get_num_threads() == 4
    finally:
        torch.set_num_threads(1)
