"""Parse text, JSON documents, lines of tokens or CoNLL, from one file or a directory of files."""

import argparse
import hashlib
import os
from collections.abc import Iterator
from contextlib import closing, nullcontext
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from xparse.backends.cpu_count import get_thread_count
from xparse.builtin import BUILT_IN_FILES
from xparse.commands.model_input import (
    add_model_input_options,
    get_model_paths,
    load_model,
    read_input_lines,
)
from xparse.commands.options import parse_positive_integer, print_message, require_text_input
from xparse.errors import InputError, require_extra, require_training_stack
from xparse.features.dictionary import Dictionary, load_dictionary
from xparse.io.checksums import compute_sha256
from xparse.io.progress import track_progress
from xparse.io.reading import STANDARD_STREAM, PathLike, get_source_name, is_pipe
from xparse.io.writing import is_stream, open_output, reject_input_overwrite

# These modules import NumPy, which the subcommands without a model do not need.
if TYPE_CHECKING:
    from xparse.pipeline.parser import Parser
    from xparse.processing.directories import Job
    from xparse.processing.rendering import Renderer

# These options affect the outputs, so they must be equal in all runs on one output directory.
_RECORDED_OPTIONS = (
    "encoding",
    "json",
    "confidence",
    "keep_arcs",
    "k_best",
    "beam_size",
    "precision",
    "wrapped",
    "ignore_spaces",
    "merge_affixes",
    "whole_words",
    "offsets",
    "enhanced",
)
# In a directory, a smaller file has too few chunks to be shared among workers.
_MIN_SHARED_FILE_BYTES = 200_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `xparse parse` to `parser`."""
    add_model_input_options(parser)
    parser.add_argument(
        "--jsonl",
        action="store_true",
        help='read one {"text": ...} object per line, and write it back with its "sentences"',
    )
    parser.add_argument("--json", action="store_true", help="write JSON lines, not CoNLL")
    parser.add_argument(
        "--confidence", action="store_true", help="write confidences in MISC; JSON always has them"
    )
    parser.add_argument(
        "--keep-arcs", action="store_true", help="keep the input's arcs and predict the others"
    )
    parser.add_argument(
        "--k-best",
        type=parse_positive_integer,
        default=1,
        metavar="K",
        help="write up to K trees per sentence",
    )
    parser.add_argument(
        "--enhanced", action="store_true", help="also write the enhanced UD graph, in DEPS"
    )
    parser.add_argument(
        "--workers",
        type=parse_positive_integer,
        metavar="N",
        help="the number of processes for a large input or a directory (default: one per CPU)",
    )
    parser.add_argument("--address", help="for a directory: the Ray cluster to parse it on")
    text_group = parser.add_argument_group("with --text or --jsonl")
    text_group.add_argument(
        "--dictionary", metavar="FILE", help="words to keep unsplit, one per line"
    )
    text_group.add_argument(
        "--whole-words", action="store_true", help="merge names, listed words and affixes"
    )
    text_group.add_argument(
        "--merge-affixes", action="store_true", help="merge affixes with stems, as in 图书 馆"
    )
    text_group.add_argument(
        "--offsets", action="store_true", help="write offsets in MISC; JSON always has them"
    )


def run(args: argparse.Namespace) -> int:
    """Run `xparse parse` with `args`, and return the exit status."""
    from xparse.processing.workers import limit_threads

    if args.jsonl:
        if args.input_format == "tokens":
            raise InputError("--jsonl cannot be used with --tokens: a document has raw text")
        args.input_format = "jsonl"
    text_options = ("wrapped", "ignore_spaces", "merge_affixes", "whole_words", "offsets")
    require_text_input(args, "dictionary", *text_options)
    is_directory = args.input != STANDARD_STREAM and os.path.isdir(args.input)
    with limit_threads(args.workers) if args.workers else nullcontext():
        errors = _parse_directory(args) if is_directory else _parse_single_input(args)
    for error in errors:
        print_message(error)
    return int(bool(errors))


class _FileParser:
    """Parses files with the options `args` and `dictionary`. The model is loaded on first use."""

    def __init__(self, args: argparse.Namespace, dictionary: Dictionary | None) -> None:
        self.args, self.dictionary = args, dictionary

    @cached_property
    def renderer(self) -> Renderer:
        from xparse.pipeline.results import ParseOptions
        from xparse.processing import rendering

        args = self.args
        options = ParseOptions(
            confidence=args.confidence or args.json or args.jsonl,
            keep_arcs=args.keep_arcs,
            k_best=args.k_best,
            dictionary=self.dictionary,
            merge_affixes=args.merge_affixes,
            whole_words=args.whole_words,
            enhanced=args.enhanced,
        )
        if args.jsonl or args.json:
            format_parse = rendering.format_json if args.jsonl else rendering.format_json_line
        elif args.offsets:
            format_parse = rendering.format_conll_with_offsets
        else:
            format_parse = rendering.format_conll
        return rendering.Renderer(options, format_parse)

    @cached_property
    def parser(self) -> Parser:
        parser = load_model(self.args)
        self.renderer.validate_options(parser, needs_text=self.args.jsonl)
        return parser

    def parse_file(
        self,
        input_path: PathLike,
        output_path: PathLike,
        worker_count: int = 1,
        *,
        show_progress: bool = False,
    ) -> str | None:
        """Parse `input_path` into `output_path`, with up to `worker_count` processes.

        Return a message if the input has invalid documents, whose errors are in the output.
        """
        from xparse.processing.chunks import InputOptions
        from xparse.processing.streams import StreamParser

        input_options = InputOptions(*(getattr(self.args, name) for name in InputOptions._fields))
        first_error, error_count = None, 0
        with open_output(output_path, inputs=[input_path]) as output:
            lines, source = read_input_lines(input_path, self.args), get_source_name(input_path)
            stream_parser = StreamParser(self.parser, self.renderer, input_options, source)
            parts = stream_parser.parse_lines(lines, worker_count, may_block=is_pipe(input_path))
            tracked_parts = track_progress(parts, "word", count_units=attrgetter("word_count"))
            with closing(parts):
                for part in tracked_parts if show_progress and not output.isatty() else parts:
                    output.buffer.write(part.content)
                    output.flush()
                    first_error = first_error or next(iter(part.document_errors), None)
                    error_count += len(part.document_errors)
        return f"{first_error} (of {error_count} invalid lines)" if error_count > 1 else first_error


def _parse_single_input(args: argparse.Namespace) -> list[str]:
    """Parse the file or pipe `args.input`, and return the error messages."""
    if args.address:
        raise InputError("--address requires a directory as input", args.input)
    if args.device != "cpu" and (args.workers or 1) > 1:
        raise InputError(f"--workers requires --device cpu for one input; got {args.device!r}")
    # Only CoNLL output preserves all of its input, so only it may replace the input file. Output
    # to a stream would be read back as input endlessly.
    is_lossless = args.input_format == "conll" and not args.json and not is_stream(args.output)
    protected_paths = [*get_model_paths(args), args.dictionary, None if is_lossless else args.input]
    reject_input_overwrite(args.output, protected_paths)
    file_parser = _FileParser(args, _load_optional_dictionary(args))
    worker_count = get_thread_count() if args.device == "cpu" else 1
    error = file_parser.parse_file(args.input, args.output, worker_count, show_progress=True)
    return [error] if error else []


def _parse_directory(args: argparse.Namespace) -> list[str]:
    """Parse every file under `args.input`, and return the error messages."""
    from xparse.processing.directories import hash_archive, parse_directory

    _validate_directory_options(args)
    dictionary = _load_optional_dictionary(args)
    settings = {"kind": args.input_format, "dictionary": _hash_dictionary(args, dictionary)}
    settings |= {name: getattr(args, name) for name in _RECORDED_OPTIONS}
    for name in ("model", "tagger"):
        if archive := getattr(args, name):
            settings[name] = hash_archive(archive)
            if archive not in BUILT_IN_FILES and os.path.exists(archive):
                # A cluster's worker may have a different working directory.
                setattr(args, name, os.path.abspath(archive))
    suffix = ".jsonl" if args.json else "" if args.input_format == "conll" else ".conllu"
    return parse_directory(
        Path(args.input),
        Path(args.output),
        partial(_run_jobs, _FileParser(args, dictionary)),
        suffix="" if args.jsonl else suffix,
        settings=settings,
        on_notice=print_message,
    )


def _validate_directory_options(args: argparse.Namespace) -> None:
    if args.output == STANDARD_STREAM:
        raise InputError("is a directory, so --output must be a directory too", args.input)
    if args.device not in ("cpu", "cuda"):
        raise InputError(
            f"--device must be cpu or cuda for a directory; got {args.device!r}. Each worker "
            "takes one of the GPUs in CUDA_VISIBLE_DEVICES"
        )
    if args.address:
        if args.workers:
            raise InputError("--workers cannot be used with --address: a cluster uses all its CPUs")
        if args.address == "local":  # Ray would start a cluster, with its listening servers
            raise InputError("--address must name a running cluster; omit it to use this machine")
        require_extra("--address", "ray", "ray")


def _run_jobs(file_parser: _FileParser, jobs: list[Job]) -> Iterator[str | None]:
    """Run `jobs` with `file_parser` on the devices of its options, and yield their results."""
    from xparse.distributed import run_jobs_on_cluster

    args = file_parser.args
    if args.address:
        use_gpus = args.device == "cuda"
        return run_jobs_on_cluster(file_parser.parse_file, jobs, args.address, use_gpus=use_gpus)
    return (_run_jobs_on_gpus if args.device == "cuda" else _run_jobs_on_cpus)(file_parser, jobs)


def _run_jobs_on_cpus(file_parser: _FileParser, jobs: list[Job]) -> Iterator[str | None]:
    """Give each of `jobs` to one worker, or to all if it would leave the others idle for long."""
    from xparse.processing.directories import run_job, run_jobs_in_workers
    from xparse.processing.workers import warm_up_parser

    warm_up_parser(file_parser.parser)
    worker_count = get_thread_count()
    max_size = max(_MIN_SHARED_FILE_BYTES, sum(job.input_size for job in jobs) / worker_count / 2)
    shared_count = sum(job.input_size > max_size for job in jobs) if worker_count > 1 else 0
    for job in jobs[:shared_count]:
        yield run_job(partial(file_parser.parse_file, worker_count=worker_count), job)
    yield from run_jobs_in_workers([file_parser.parse_file] * worker_count, jobs[shared_count:])


def _run_jobs_on_gpus(file_parser: _FileParser, jobs: list[Job]) -> Iterator[str | None]:
    """Run `jobs` in one worker for each GPU, which loads its own model."""
    from xparse.processing.directories import run_jobs_in_workers

    require_training_stack("The device cuda")
    import torch

    args = file_parser.args
    devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())][: args.workers]
    if not devices:
        raise InputError("--device is cuda, but torch finds no GPU")
    worker_args = (argparse.Namespace(**vars(args) | {"device": device}) for device in devices)
    parsers = [_FileParser(device_args, file_parser.dictionary) for device_args in worker_args]
    # CUDA does not survive a fork.
    return run_jobs_in_workers([parser.parse_file for parser in parsers], jobs, "spawn")


def _load_optional_dictionary(args: argparse.Namespace) -> Dictionary | None:
    return None if args.dictionary is None else load_dictionary(args.dictionary)


def _hash_dictionary(args: argparse.Namespace, dictionary: Dictionary | None) -> str | None:
    """Return the SHA-256 of the file `args.dictionary`, or of the entries that a pipe had."""
    if dictionary is None:
        return None
    if is_pipe(args.dictionary):
        return hashlib.sha256(repr(dictionary.tags).encode()).hexdigest()
    return compute_sha256(args.dictionary)
