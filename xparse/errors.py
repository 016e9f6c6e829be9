"""The error type for invalid input, and checks for optional dependencies."""

import json
import shlex
from importlib.util import find_spec
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


class Location(NamedTuple):
    """A file name and a line number, or a description such as "sentence 3" with `line` 0."""

    source: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


class InputError(ValueError):
    """An invalid file, sentence or archive. Its text is one line: `location`, then `message`."""

    def __init__(self, message: str, location: Location | str | None = None) -> None:
        super().__init__(f"{location}: {message}" if location else message)
        self.line = location.line if isinstance(location, Location) else 0


def format_error(error: InputError | OSError) -> str:
    """Return the one-line message for `error`, with its file name if it has one."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def require_training_stack(purpose: str) -> None:
    """Raise InputError, naming `purpose` and the install commands, without torch or AllenNLP."""
    commands = [get_install_command("train")] * any(
        find_spec(name) is None for name in ("torch", "spacy")
    )
    if find_spec("allennlp") is None:
        commands.append("pip install --no-deps allennlp==2.10.1")  # its version pins are outdated
    if commands:
        raise InputError(f"{purpose} needs AllenNLP and torch; run: {' && '.join(commands)}")


def require_extra(purpose: str, extra: str, package: str) -> None:
    """Raise InputError, naming `purpose` and how to install `extra`, if `package` is missing."""
    if find_spec(package) is None:
        raise InputError(f"{purpose} needs {package}; run: {get_install_command(extra)}")


def get_install_command(extra: str) -> str:
    """Return the pip command that installs `extra` from the source of the installed xparse."""
    from importlib import metadata

    distributions = metadata.distributions(name="xparse")
    records = (distribution.read_text("direct_url.json") for distribution in distributions)
    origin = json.loads(next(filter(None, records), "{}"))
    if "url" not in origin:
        return f"pip install '.[{extra}]'"
    source = origin["url"]
    if vcs_info := origin.get("vcs_info"):
        source = f"{vcs_info['vcs']}+{source}@{vcs_info['commit_id']}"
    if origin.get("dir_info", {}).get("editable"):
        return f"pip install -e {shlex.quote(f'{unquote(urlsplit(source).path)}[{extra}]')}"
    return f"pip install {shlex.quote(f'xparse[{extra}] @ {source}')}"
