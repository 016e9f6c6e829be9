"""Serve a model over HTTP: POST /parse, GET /health, and a page at /."""

import argparse
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from xparse.backends.cpu_count import get_thread_count
from xparse.commands.model_input import add_model_options, load_model
from xparse.commands.options import parse_positive_integer, print_message
from xparse.errors import InputError, require_extra
from xparse.features.dictionary import Dictionary, load_dictionary

if TYPE_CHECKING:
    from xparse.pipeline.parser import Parser
    from xparse.server.batching import RunBatch

# Each connection may hold a request body, so this bounds memory. Others get status 503.
_MAX_CONNECTIONS = 512
_SHUTDOWN_TIMEOUT_SECONDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `xparse serve` to `parser`."""
    add_model_options(parser)
    parser.add_argument(
        "--dictionary", metavar="FILE", help="words to keep unsplit, unless a request has its own"
    )
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)"
    )
    parser.add_argument(
        "--port", type=_parse_port, default=8000, help="default: %(default)s; 0 takes a free port"
    )
    parser.add_argument(
        "--workers",
        type=parse_positive_integer,
        metavar="N",
        help="the number of processes that parse (default: one per CPU)",
    )
    parser.add_argument(
        "--max-body-size",
        type=parse_positive_integer,
        default=1_000_000,
        metavar="BYTES",
        help="reject larger requests (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    """Run `xparse serve` with `args` until it is interrupted, and return the exit status."""
    for package in ("fastapi", "uvicorn"):
        require_extra("xparse serve", "serve", package)
    if args.device != "cpu" and args.workers:
        raise InputError(f"--workers requires --device cpu; got {args.device!r}")
    import uvicorn

    from xparse.server._app import create_app
    from xparse.server.batching import Batcher

    dictionary = None if args.dictionary is None else load_dictionary(args.dictionary)
    with _open_listening_socket(args.host, args.port) as listener:
        parser = load_model(args)
        if not parser.reads_text:
            raise InputError("serving raw text needs a tagger for this model (--tagger)")
        with _start_workers(parser, dictionary, args) as batch_functions:
            config = uvicorn.Config(
                create_app(parser, Batcher(batch_functions), args.max_body_size),
                access_log=False,  # a query may have dictionary entries
                limit_concurrency=_MAX_CONNECTIONS,
                timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
            )
            host, port, *_ = listener.getsockname()
            print_message(f"serving on http://{f'[{host}]' if ':' in host else host}:{port}")
            uvicorn.Server(config).run([listener])
    return 0


def _parse_port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"must be an integer from 0 to 65535; got {text!r}")
    return int(text)


def _open_listening_socket(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen: {error.strerror}") from None
    # Connections inherit this option. Without it, a response waits for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def _start_workers(
    parser: Parser, dictionary: Dictionary | None, args: argparse.Namespace
) -> Iterator[list[RunBatch]]:
    """Yield a function for each worker that runs a batch in it. A GPU is used from this process."""
    from xparse.processing.workers import Worker, warm_up_parser
    from xparse.server.batching import render_batch

    warm_up_parser(parser)
    run_batch = partial(render_batch, parser, dictionary)
    if args.device != "cpu":
        yield [run_batch]
        return
    workers = [Worker(run_batch) for _ in range(args.workers or get_thread_count())]
    with ExitStack() as stack:
        for worker in workers:
            stack.callback(worker.stop)
            worker.start()
        yield [worker.run_task for worker in workers]
