"""Parse a directory of files. Each output is written atomically, once."""

import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from xparse.archives.files import get_weights_path, resolve_archive
from xparse.errors import InputError, format_error
from xparse.io.checksums import compute_sha256
from xparse.io.directories import (
    OutputDirectory,
    find_input_files,
    find_stale_outputs,
    move_stale_outputs,
    paths_overlap,
    write_manifest,
)
from xparse.io.progress import track_progress
from xparse.io.writing import get_creation_mode, restrict_permissions
from xparse.processing.workers import DEFAULT_START_METHOD, Crash, Worker, WorkerPool

# In the output directory: the options that determine its outputs, and the files of running jobs.
_SETTINGS_FILE, _TEMPORARY_DIRECTORY = ".xparse.json", ".xparse-drafts"

# Parses an input path into an output path. Returns a message if the output has invalid documents.
type ParseFile = Callable[[Path, Path], str | None]


class Job(NamedTuple):
    """One file to parse."""

    input_path: Path
    input_digest: str
    input_size: int
    output_directory: Path
    output_name: str  # relative to `output_directory`


def parse_directory(
    input_directory: Path,
    output_directory: Path,
    run_jobs: Callable[[list[Job]], Iterable[str | None]],
    *,
    suffix: str,
    settings: dict[str, Any],
    on_notice: Callable[[str], None],
) -> list[str]:
    """Parse each input that has no up-to-date output, and return the error messages.

    `run_jobs` runs the jobs, largest first, and yields each one's result from `run_job`. An
    output's name is its input's with `suffix`. `settings` must equal those of earlier runs.
    `on_notice` is called with a message if stale outputs are moved.
    """
    input_directory, output_directory = input_directory.resolve(), output_directory.resolve()
    if paths_overlap(input_directory, output_directory):
        message = "the input and output directories must not overlap"
        raise InputError(message, str(output_directory))
    jobs, errors = _list_jobs(input_directory, output_directory, suffix)
    if not jobs:
        return errors or [f"{input_directory}: the directory has no files"]
    _initialize_output_directory(output_directory, input_directory, settings)

    # Stale outputs are moved before the manifest changes, so that it is valid after an interrupt.
    digests = {job.output_name: job.input_digest for job in jobs}
    if stale_outputs := find_stale_outputs(output_directory, digests):
        destination = move_stale_outputs(output_directory, stale_outputs)
        on_notice(
            f"outputs of changed or removed inputs ({len(stale_outputs)}) moved to {destination}"
        )
    write_manifest(output_directory, digests, [job.input_path for job in jobs])

    pending_jobs = []
    for job in jobs:
        if (output_path := output_directory / job.output_name).is_file():
            restrict_permissions(output_path, [job.input_path])
        else:
            pending_jobs.append(job)
    pending_jobs.sort(key=lambda job: -job.input_size)  # so that no long file starts last
    temporary_directory = output_directory / _TEMPORARY_DIRECTORY
    temporary_directory.mkdir(mode=0o700, exist_ok=True)
    try:
        if pending_jobs:
            results = track_progress(run_jobs(pending_jobs), "file", total=len(pending_jobs))
            errors += filter(None, results)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
    return sorted(set(errors))


def run_jobs_in_workers(
    parse_functions: Iterable[ParseFile],
    jobs: Sequence[Job],
    start_method: str = DEFAULT_START_METHOD,
) -> Iterator[str | None]:
    """Yield the result of `run_job` for each of `jobs`.

    There is one worker for each of `parse_functions`, which is started with `start_method`.
    """
    workers = (Worker(partial(run_job, function), start_method) for function in parse_functions)
    with WorkerPool(workers) as pool:
        for number, job in enumerate(jobs, start=1):
            pool.submit_task(job)
            max_pending = len(jobs) if number < len(jobs) else 0
            for (input_path, *_), result in pool.collect_results(max_pending):
                yield f"{input_path}: {result}" if isinstance(result, Crash) else result


def run_job(parse_file: ParseFile, job: Job) -> str | None:
    """Run `job` with `parse_file`, and return its error message, if any.

    A process that is killed meanwhile leaves only temporary files.
    """
    temporary_path = job.output_directory / _TEMPORARY_DIRECTORY / uuid.uuid4().hex
    try:
        temporary_path.touch(get_creation_mode([job.input_path], temporary_path.parent))
        message = parse_file(job.input_path, temporary_path)
        if compute_sha256(job.input_path) != job.input_digest:
            raise InputError("changed during the run; run the command again", str(job.input_path))
        parents = zip(Path(job.output_name).parents[:-1], job.input_path.parents, strict=False)
        for relative_path, input_directory in reversed(list(parents)):
            _create_directory(job.output_directory / relative_path, input_directory)
        temporary_path.replace(job.output_directory / job.output_name)
    except (InputError, OSError) as error:
        return format_error(error)
    return message


def hash_archive(archive: str) -> str:
    """Return the SHA-256 digest of `archive`, or of its weights if it is a directory."""
    path = resolve_archive(archive)
    return compute_sha256(get_weights_path(path) if path.is_dir() else path)


def _list_jobs(
    input_directory: Path, output_directory: Path, suffix: str
) -> tuple[list[Job], list[str]]:
    """Return a job for each readable input, and an error message for each other entry."""
    jobs: list[Job] = []
    errors: list[InputError | OSError] = []
    for name in find_input_files(input_directory, output_directory, errors.append):
        path = input_directory / name
        try:
            digest, size = compute_sha256(path), path.stat().st_size
            jobs.append(Job(path, digest, size, output_directory, f"{name}{suffix}"))
        except OSError as error:
            errors.append(error)
    return jobs, list(map(format_error, errors))


def _initialize_output_directory(
    path: Path, input_directory: Path, settings: dict[str, Any]
) -> None:
    """Create `path`, or check that its outputs were made from `input_directory` with `settings`."""
    directory = OutputDirectory(path, "xparse parse", _SETTINGS_FILE)
    settings = settings | {"input": str(input_directory)}
    if (changed_keys := directory.find_changed_keys(settings)) and directory.has_results():
        message = f"contains parses made with another {changed_keys[0]}; choose another directory"
        raise InputError(message, str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    _create_directory(path, input_directory)
    directory.write_record(settings)


def _create_directory(path: Path, input_directory: Path) -> None:
    """Create `path` if it is missing, with no wider permissions than `input_directory`."""
    path.mkdir(get_creation_mode([input_directory], path.parent, 0o777), exist_ok=True)
