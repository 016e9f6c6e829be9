"""Input and output directories: file listing, ownership records and the manifest of inputs."""

import json
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from xparse.errors import InputError
from xparse.io.writing import open_output, restrict_permissions

_COMMAND_KEY = "written_by"
# By output path, the SHA-256 of the input that the output was parsed from.
_MANIFEST = ".xparse-inputs.json"
_STALE_DIRECTORY, _STALE_SUFFIX = ".xparse-stale", ".stale"


@dataclass(frozen=True)
class OutputDirectory:
    """The directory `path`, whose file `record_name` records the `command` and its options.

    A command resumes or clears only a directory that it wrote.
    """

    path: Path
    command: str
    record_name: str

    def find_changed_keys(self, options: dict[str, Any]) -> list[str] | None:
        """Return the keys in which `options` differs from the record, or None without a record.

        Raise InputError if the directory has non-hidden files that `command` did not write.
        """
        recorded = self._read_record()
        if recorded is not None:
            current = json.loads(json.dumps(options))
            # A flag that the record lacks was added in a later release, so its value was False.
            recorded |= {
                key: False for key in current.keys() - recorded.keys() if current[key] is False
            }
            return [key for key in recorded | current if recorded.get(key) != current.get(key)]
        if (self.path / self.record_name).exists() or self.has_results():
            raise InputError(f"contains files that `{self.command}` did not write", str(self.path))
        return None

    def has_results(self) -> bool:
        """Return whether the directory contains a non-hidden file other than the record."""
        return any(path != Path(self.record_name) for path in list_visible_files(self.path))

    def write_record(self, options: dict[str, Any]) -> None:
        """Create the directory if necessary, and record `command` and `options` in it."""
        self.path.mkdir(parents=True, exist_ok=True)
        with open_output(self.path / self.record_name) as output:
            print(json.dumps({_COMMAND_KEY: self.command} | options, indent=2), file=output)

    def _read_record(self) -> dict[str, Any] | None:
        """Return the recorded options, or None unless `command` wrote a valid record."""
        try:
            record = json.loads((self.path / self.record_name).read_bytes())
        except FileNotFoundError, ValueError:
            return None
        is_valid = isinstance(record, dict) and record.pop(_COMMAND_KEY, None) == self.command
        return record if is_valid else None


def list_visible_files(directory: Path) -> list[Path]:
    """Return the sorted paths of the non-hidden files at any depth, relative to `directory`."""
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return sorted(path for path in paths if not any(part[0] == "." for part in path.parts))


def find_input_files(
    directory: Path, output_directory: Path, on_error: Callable[[InputError | OSError], None]
) -> Iterator[Path]:
    """Yield each regular, non-hidden file at any depth, relative to `directory`.

    Both directories are resolved paths. Symbolic links are followed. `on_error` is called for each
    entry that is skipped: a broken link, a link cycle, a link to `output_directory`, a special
    file or an unreadable entry.
    """

    def visit_entry(path: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
        try:
            if path.is_symlink() and not path.exists():
                raise InputError(f"broken symbolic link to {path.readlink()}", str(path))
            resolved, mode = path.resolve(), path.stat().st_mode
            if any(ancestor.is_relative_to(resolved) for ancestor in ancestors):
                raise InputError(f"symbolic link cycle through {resolved}", str(path))
            if paths_overlap(resolved, output_directory):
                raise InputError("symbolic link overlaps the output directory", str(path))
            if stat.S_ISREG(mode):
                yield path.relative_to(directory)
            elif stat.S_ISDIR(mode):
                for child in sorted(path.iterdir()):
                    if not child.name.startswith("."):
                        yield from visit_entry(child, (*ancestors, resolved))
            else:
                raise InputError("not a regular file", str(path))
        except (InputError, OSError) as error:
            on_error(error)

    return visit_entry(directory, ())


def paths_overlap(first: Path, second: Path) -> bool:
    """Return whether one of the resolved paths `first` and `second` is or contains the other."""
    return first.is_relative_to(second) or second.is_relative_to(first)


def find_stale_outputs(output_directory: Path, digests: Mapping[str, str]) -> list[Path]:
    """Return the outputs whose input was changed or deleted, relative to `output_directory`.

    `digests` maps the relative path of each expected output to the SHA-256 of its input. A file
    that is neither expected nor recorded belongs to the user, and is not returned.
    """
    existing = list_visible_files(output_directory)
    try:
        recorded = dict(json.loads((output_directory / _MANIFEST).read_bytes()))
    except FileNotFoundError, TypeError, ValueError:  # no output can be verified
        return existing
    return [path for path in existing if recorded.get(str(path)) != digests.get(str(path))]


def move_stale_outputs(output_directory: Path, relative_paths: Iterable[Path]) -> Path:
    """Move `relative_paths` to a new hidden subdirectory of `output_directory`, and return it."""
    parent = output_directory / _STALE_DIRECTORY
    parent.mkdir(mode=0o700, exist_ok=True)
    destination = next(path for index in count(1) if not (path := parent / str(index)).exists())
    for path in relative_paths:
        (destination / path).parent.mkdir(parents=True, exist_ok=True)
        # With the suffix, a recursive search for outputs does not match it.
        (output_directory / path).rename(destination / f"{path}{_STALE_SUFFIX}")
        with suppress(OSError):  # the directory is not empty
            for directory in path.parents[:-1]:
                (output_directory / directory).rmdir()
    return destination


def write_manifest(output_directory: Path, digests: Mapping[str, str], inputs: list[Path]) -> None:
    """Record `digests` in `output_directory`, with no wider permissions than any of `inputs`."""
    path = output_directory / _MANIFEST
    if path.exists():
        restrict_permissions(path, inputs)
    with open_output(path, inputs=inputs) as output:
        json.dump(digests, output, indent=2)
