"""Removing local paths and private vocabulary items from the files of an archive."""

import json
import re
import shutil
import tempfile
from pathlib import Path, PurePosixPath
from typing import Any

from xparse.archives.files import CONFIG, TAGGER, VOCABULARY, repack_archive, unpack_archive
from xparse.features.vocabulary import LEXICON, has_private_text

# Loading an archive builds these sections, but without the `_TRAINING_OPTIONS` in them.
_LOADED_SECTIONS = ("model", "dataset_reader", "validation_dataset_reader")
_TRAINING_OPTIONS = ("initializer", "pretrained_file")
_LOCAL_PATH = re.compile(r"(?:~[\w.-]*|\.\.)?/")
_PATH_SEPARATOR = re.compile(rf",\s*(?={_LOCAL_PATH.pattern})")
_ENCODER_RECORD_PREFIX = '{"config": {'


def write_anonymized_archive(source: Path, target: Path, tagger: Path | None = None) -> None:
    """Write the archive `source` to `target`, without local paths and private vocabulary items.

    `tagger` replaces the source's embedded tagger. The embedded tagger is anonymized too.
    """
    with unpack_archive(source) as directory, tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = Path(temporary_directory)
        files = write_anonymized_files(directory, output_directory, remove_private_items=True)
        if tagger or (directory / TAGGER).exists():
            files[TAGGER] = output_directory / TAGGER
            write_anonymized_archive(tagger or directory / TAGGER, files[TAGGER])
        repack_archive(directory, files, target)


def write_anonymized_files(
    archive_directory: Path, output_directory: Path, *, remove_private_items: bool
) -> dict[str, Path]:
    """Copy the config and vocabulary of `archive_directory` to `output_directory`, without paths.

    `remove_private_items` is passed to `anonymize_vocabulary`. Returns the copies by member name.
    """
    config = json.loads((archive_directory / CONFIG).read_bytes())
    for name, section in config.items():
        config[name] = _strip_directories(section, keep_paths=name in _LOADED_SECTIONS)
    (output_directory / CONFIG).write_text(json.dumps(config, indent=2), encoding="utf-8")
    vocabulary = output_directory / VOCABULARY
    shutil.copytree(archive_directory / VOCABULARY, vocabulary, dirs_exist_ok=True)
    anonymize_vocabulary(vocabulary, remove_private_items=remove_private_items)
    return {CONFIG: output_directory / CONFIG, VOCABULARY: vocabulary}


def anonymize_vocabulary(directory: Path, *, remove_private_items: bool) -> None:
    """Remove the paths from the encoder record in the saved vocabulary `directory`.

    With `remove_private_items`, also replace each item that has private text by a placeholder.
    Every other item keeps its index, so the weights remain valid.
    """
    for path in directory.glob("*.txt"):
        if path.stem == LEXICON:  # it has hashes, not text
            continue
        items = path.read_bytes().decode().split("\n")
        for index, item in enumerate(items):
            if item.startswith(_ENCODER_RECORD_PREFIX):
                record = json.loads(item)
                items[index] = json.dumps(record | {"config": _strip_directories(record["config"])})
            elif remove_private_items and has_private_text(item):
                items[index] = f"<REMOVED {index:,}>"
        path.write_bytes("\n".join(items).encode())


def _strip_directories(value: Any, *, keep_paths: bool = False) -> Any:
    """Return the JSON `value` with each path outside the working directory as its file name.

    With `keep_paths`, only the paths under `_TRAINING_OPTIONS` are changed.
    """
    if isinstance(value, dict):
        return {
            key: _strip_directories(child, keep_paths=keep_paths and key not in _TRAINING_OPTIONS)
            for key, child in value.items()
        }
    if isinstance(value, list):
        return [_strip_directories(child, keep_paths=keep_paths) for child in value]
    if keep_paths or not isinstance(value, str):
        return value
    return ",".join(
        PurePosixPath(path).name if _LOCAL_PATH.match(path) else path
        for path in _PATH_SEPARATOR.split(value)
    )
