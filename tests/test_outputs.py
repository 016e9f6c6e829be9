"""Output files: protection of inputs, preserved metadata, and reporting of write errors."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.helpers import DEV, FIXTURES, INPUTS, run_module
from xparse.io.writing import open_output

XPARSE = [sys.executable, "-m", "xparse"]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def run_with_file_size_limit(max_bytes, *arguments, **options):
    """Run xparse with `arguments`. Writes beyond `max_bytes` fail, which simulates a full disk."""
    return subprocess.run(
        [*XPARSE, *map(str, arguments)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes)),
        env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"},
        stderr=subprocess.PIPE,
        **options,
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "select pool -m model --words 9 -o pool --force",
        "select pool -m model --words 9 -o link --force",
        "select pool -m model --words 9 -o model --force",
        "select pool -m model --words 9 --annotated gold -o gold --force",
        "show pool -o pool",
        "show pool --gold gold -o gold",
        "parse pool -m model -o model",
        "parse pool --tagger model -o model",
        "parse pool -m run -o run/best.th",
        "parse pool -m model --json -o hard_link",
        "parse pool --text -o pool",
        "parse pool --tokens -o pool",
        "score gold.svg pool --plot gold.svg",
    ],
)
def test_output_never_overwrites_an_input(arguments, archives, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("pool", "gold", "gold.svg"):
        shutil.copy(DEV["trees"], name)
    shutil.copy(archives["trees"], "model")
    shutil.copytree(archives["trees"].parent, "run")
    os.symlink("pool", "link")
    os.link("pool", "hard_link")
    before = read_files(tmp_path)
    status, _, errors = cli(*arguments.split())
    assert status == 1
    assert "would overwrite this input" in errors
    assert read_files(tmp_path) == before


@pytest.mark.slow
def test_output_never_overwrites_redirected_standard_input(tmp_path):
    path = shutil.copy(DEV["trees"], tmp_path / "file")
    with open(path, "rb") as file:
        assert b"would overwrite" in run_module("xparse", "show", "-o", path, stdin=file).stderr
    assert path.read_bytes() == DEV["trees"].read_bytes()


def test_select_overwrites_an_existing_output_only_with_force(archives, cli, tmp_path):
    path = tmp_path / "train"
    path.write_bytes(b"corrected")
    arguments = ["select", DEV["trees"], "-m", archives["trees"], "--words", 9, "-o", path]
    assert "--force replaces it" in cli(*arguments)[2]
    assert path.read_bytes() == b"corrected"
    assert cli(*arguments, "--force")[0] == 0
    assert b"\troot\t" in path.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_standard_output_path_appends_to_the_redirected_file(name, cli, tmp_path):
    (tmp_path / "log").write_bytes(b"earlier\n")
    with open(tmp_path / "log", "ab") as log:
        subprocess.run([*XPARSE, "convert", DEV["graphs"], "-o", name], stdout=log, check=True)
    expected = "earlier\n" + cli("convert", DEV["graphs"])[1]
    assert (tmp_path / "log").read_bytes().decode() == expected


def test_overwritten_file_keeps_its_hard_links(tmp_path):
    (tmp_path / "file").write_bytes(b"a longer old text")
    os.link(tmp_path / "file", tmp_path / "hard_link")
    with open_output(tmp_path / "file") as output:
        output.write("new")
    assert read_files(tmp_path) == {tmp_path / "file": b"new", tmp_path / "hard_link": b"new"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")
def test_overwritten_file_keeps_its_owner(tmp_path):
    (tmp_path / "file").touch()
    os.chown(tmp_path / "file", 1234, 5678)
    with open_output(tmp_path / "file") as output:
        output.write("new")
    status = (tmp_path / "file").stat()
    assert (status.st_uid, status.st_gid, status.st_size) == (1234, 5678, 3)


@pytest.mark.parametrize(
    "command", [["parse"], ["convert"], ["show", "--graphs"], ["select", "--words", 50]]
)
@pytest.mark.parametrize(("input_mode", "expected_mode"), [(0o600, 0o600), (0o440, 0o640)])
def test_new_output_has_no_wider_permissions_than_its_input(
    command, input_mode, expected_mode, cli, tmp_path
):
    path = shutil.copy(
        DEV["trees" if command[0] in ("parse", "select") else "graphs"], tmp_path / "input"
    )
    path.chmod(input_mode)
    (tmp_path / "default").touch()
    assert cli(*command, path, "--output", tmp_path / "output")[0] == 0
    default_mode = (tmp_path / "default").stat().st_mode
    assert (tmp_path / "output").stat().st_mode & 0o777 == expected_mode & default_mode


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can set any group")
def test_new_output_is_not_readable_by_another_group(tmp_path):
    (tmp_path / "input").touch(0o640)
    os.chown(tmp_path / "input", -1, 5678)
    with open_output(tmp_path / "output", inputs=[tmp_path / "input"]):
        pass
    assert (tmp_path / "output").stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_short_write_is_an_error(tmp_path):
    with open(tmp_path / "page", "wb") as page:
        result = run_with_file_size_limit(100, "show", DEV["trees"], stdout=page)
    assert (result.returncode, result.stderr) == (1, b"xparse: <stdout>: File too large\n")

    (tmp_path / "page").write_bytes(b"old")
    result = run_with_file_size_limit(100, "show", DEV["trees"], "-o", tmp_path / "page")
    assert result.stderr.decode() == f"xparse: {tmp_path / 'page'}: File too large\n"
    assert read_files(tmp_path) == {tmp_path / "page": b"old"}


def test_full_disk_during_training_is_a_one_line_error(archives, tmp_path):
    # The weights fit within the limit, but the optimizer state does not.
    max_bytes = (archives["trees"].parent / "best.th").stat().st_size + 20_000
    files = ["--train", FIXTURES / "recipes.train.conllu", "--dev", INPUTS / "clean.conllu"]
    arguments = ["adapt", archives["trees"], *files, "-s", tmp_path / "out"]
    result = run_with_file_size_limit(max_bytes, *arguments)
    assert (result.returncode, result.stderr.count(b"\n")) == (1, 1), result.stderr.decode()


@pytest.mark.slow
def test_sighup_removes_the_temporary_file(tmp_path):
    with subprocess.Popen(
        [*XPARSE, "parse", "-o", tmp_path / "out"],
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        while not read_files(tmp_path):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 130
    assert not read_files(tmp_path)
