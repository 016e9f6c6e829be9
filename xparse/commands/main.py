"""The `xparse` command."""

import argparse
import signal
from collections.abc import Sequence

from xparse import __version__
from xparse.commands import (
    adapt,
    check,
    configs,
    convert,
    distill,
    export,
    parse,
    score,
    select,
    serve,
    show,
)
from xparse.commands.options import print_message
from xparse.errors import InputError, format_error

_COMMANDS = (parse, serve, adapt, select, distill, export, score, check, convert, show, configs)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the subcommand in `argv` (default: `sys.argv[1:]`), and return the exit status."""
    parser = argparse.ArgumentParser(
        prog="xparse", description="Dependency trees and graphs. Train with `allennlp train`."
    )
    parser.add_argument("--version", action="version", version=f"xparse {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        subparser.set_defaults(run=module.run)
        module.add_arguments(subparser)
    args = parser.parse_args(argv)

    # These signals raise KeyboardInterrupt, so that temporary files are deleted on the way out.
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # nohup ignores SIGHUP
            signal.signal(signal_number, signal.default_int_handler)
    try:
        return args.run(args)
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe
        return 141
    except KeyboardInterrupt:
        return 130
    except (InputError, OSError) as error:
        print_message(format_error(error))
        return 1
