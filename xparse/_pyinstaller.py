"""The `pyinstaller40` entry point, by which PyInstaller finds xparse's hook."""

from pathlib import Path


def get_hook_directories() -> list[str]:
    """Return the directories that contain xparse's PyInstaller hooks."""
    # The directory is not a package, since AllenNLP imports every submodule of a plugin.
    return [str(Path(__file__).with_name("_pyinstaller_hooks"))]
