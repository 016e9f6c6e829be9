"""Adding to an archive the ONNX graphs and metadata that run its model without torch."""

import tempfile
from pathlib import Path
from typing import Literal, TypedDict

from xparse.archives.anonymization import write_anonymized_archive, write_anonymized_files
from xparse.archives.files import (
    ARCHIVE,
    EXPORT,
    LACKS_ENCODER,
    TAGGER,
    WEIGHTS,
    repack_archive,
    unpack_archive,
)
from xparse.archives.weights import read_weights
from xparse.io.reading import PathLike
from xparse.plugin.archives import to_state_dict, write_weights
from xparse.plugin.tracing import ExportError, NotExportableError, write_graphs


class ExportResult(TypedDict):
    """The outcome of `export_if_possible`. `error` is None if the status is `exported`."""

    status: Literal["exported", "unsupported", "failed"]
    error: str | None


def export_archive(source: PathLike, target: PathLike, name: str = "") -> None:
    """Write the archive `source` to `target`, with ONNX graphs and without local paths.

    Training can still start from the result. Errors call the source `name`.
    """
    name = name or str(source)
    with unpack_archive(source) as directory, tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = Path(temporary_directory)
        write_graphs(directory, output_directory, name)
        files: dict[str, Path | None] = {EXPORT: output_directory / EXPORT, LACKS_ENCODER: None}
        files |= write_anonymized_files(directory, output_directory, remove_private_items=False)
        if (directory / TAGGER).exists():
            export_archive(directory / TAGGER, output_directory / TAGGER, f"the tagger in {name}")
            files[TAGGER] = output_directory / TAGGER
        if (directory / LACKS_ENCODER).exists():
            write_weights(to_state_dict(read_weights(directory)), output_directory / WEIGHTS)
            files[WEIGHTS] = output_directory / WEIGHTS
        repack_archive(directory, files, target)


def export_if_possible(source: Path, target: Path, tagger: Path | None = None) -> ExportResult:
    """Write the anonymized archive `source`, with `tagger` embedded, to `target`.

    Returns the export's status and error. After an error, `target` is written without new graphs.
    """
    with tempfile.TemporaryDirectory() as directory:
        anonymized = Path(directory, ARCHIVE)
        write_anonymized_archive(source, anonymized, tagger)
        try:
            export_archive(anonymized, target, "the model")
        except ExportError as error:
            repack_archive(anonymized, {}, target)
            is_unsupported = isinstance(error, NotExportableError)
            return {"status": "unsupported" if is_unsupported else "failed", "error": str(error)}
    return {"status": "exported", "error": None}
