"""The run directory of `adapt` and `distill`, and when it may be resumed or replaced."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from xparse.archives.files import ARCHIVE, CONFIG
from xparse.errors import InputError
from xparse.io.directories import OutputDirectory
from xparse.io.writing import open_output
from xparse.training.inputs import InputFiles

REPORT, STAGES = "report.json", "stages"
_RESULT_FILES = (REPORT, ARCHIVE, CONFIG)


def initialize_run_directory(
    path: Path,
    command: str,
    archives: dict[str, Path],
    files: InputFiles,
    options: dict[str, Any],
    *,
    force: bool,
) -> None:
    """Prepare the directory `path` for a run of `command`.

    An unfinished run with the same `archives`, `files` and `options` is kept, to be resumed. Any
    other run raises InputError. With `force`, an earlier run is deleted in either case.
    """
    directory = OutputDirectory(path, command, "request.json")
    input_paths = files.get_paths_by_role() | archives
    request = {
        "options": options | {"unlabeled_kind": files.unlabeled_format, "encoding": files.encoding},
        "inputs": {role: _get_file_metadata(file) for role, file in input_paths.items()},
    }
    changed_keys = directory.find_changed_keys(request)
    if changed_keys is not None and force:
        _delete_run(path, input_paths.values())
    elif changed_keys is not None and (path / REPORT).exists():
        raise InputError("contains a finished run; --force replaces it", str(path))
    elif changed_keys:
        message = "contains an unfinished run with other files or options; --force replaces it"
        raise InputError(message, str(path))
    directory.write_record(request)


def write_texts(path: Path, texts: Iterable[str]) -> None:
    """Write the concatenation of `texts` to `path` atomically."""
    with open_output(path) as output:
        output.writelines(texts)


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write `content` to `path` atomically, as indented JSON."""
    write_texts(path, [json.dumps(content, indent=2), "\n"])


def _get_file_metadata(path: Path) -> dict[str, Any]:
    status = path.stat()
    return {"path": str(path), "bytes": status.st_size, "modified": status.st_mtime_ns}


def _delete_run(directory: Path, input_paths: Iterable[Path]) -> None:
    """Delete only what a run wrote in `directory`. Raise if that includes any of `input_paths`."""
    for path in input_paths:
        if any(path.is_relative_to(directory / name) for name in (*_RESULT_FILES, STAGES)):
            raise InputError("--force would delete this input; choose another directory", str(path))
    for name in _RESULT_FILES:
        (directory / name).unlink(missing_ok=True)
    if (directory / STAGES).exists():
        shutil.rmtree(directory / STAGES)
