"""A virtual environment for each peer. The peers that need torch share xparse's packages."""

import subprocess
import sysconfig
import venv
from pathlib import Path

# For each peer, the arguments of its `pip install` commands.
_INSTALL_ARGUMENTS = {
    "supar": [["--no-deps", "supar==1.1.4"]],
    "allennlp_models": [
        ["--no-deps", "allennlp-models==2.10.1"],
        ["conllu<5", "word2number", "py-rouge", "ftfy", "datasets<4", "setuptools<81"],
    ],
    "spacy": [["spacy", "spacy-pkuseg"]],
}


def install_peer(peer: str, root: Path) -> Path:
    """Install `peer` under `root` unless it is there, and return its interpreter's path."""
    directory = root / peer
    python, ready_marker = directory / "bin" / "python", directory / "ready"
    if not ready_marker.exists():
        is_isolated = peer == "spacy"  # it would import torch, and start more slowly
        venv.create(directory, clear=True, symlinks=True, with_pip=is_isolated)
        if not is_isolated:
            packages = Path(sysconfig.get_path("purelib", vars={"base": str(directory)}))
            (packages / "shared.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
        command = [str(python), "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
        for arguments in _INSTALL_ARGUMENTS[peer]:
            subprocess.run(command + arguments, check=True)
        ready_marker.touch()
    return python
