"""Worker processes that call a function on tasks, and are replaced if they die.

`ProcessPoolExecutor` fails every pending task when one worker dies, and needs shared memory.
"""

import logging
import multiprocessing
import os
import pickle
import signal
import stat
import sys
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from threading import Thread, current_thread, main_thread
from typing import Any, NamedTuple, Self

from xparse.backends.memory import configure_allocator
from xparse.errors import InputError
from xparse.pipeline.parser import Parser

MAX_RETRIES = 3
# Forked workers start at once and share the parent's model. On macOS, forking is unsafe.
DEFAULT_START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_THREAD_COUNT_VARIABLE = "OMP_NUM_THREADS"
_TERMINATION_SIGNALS = {signal.SIGINT, signal.SIGHUP, signal.SIGTERM}


class Crash(NamedTuple):
    """The result of a task whose worker died on every attempt, last with `exit_code`."""

    exit_code: int | None = None

    def __str__(self) -> str:
        message = f"its worker crashed {1 + MAX_RETRIES} times"
        if self.exit_code == -signal.SIGKILL:
            return f"{message} (killed, possibly for lack of memory; try fewer --workers)"
        return message if self.exit_code is None else f"{message} (exit code {self.exit_code})"


class Worker[Task, Result]:
    """A single-threaded process that calls `function` on one task at a time.

    It is started on first use, with the `multiprocessing` `start_method`.
    """

    def __init__(
        self, function: Callable[[Task], Result], start_method: str = DEFAULT_START_METHOD
    ) -> None:
        self._function, self._start_method = function, start_method
        self._process: Any = None
        self._serialized_task, self._crash_count = b"", 0

    def start(self) -> None:
        """Start the process, unless it has been started."""
        if self._process is not None:
            return
        os.environ["TOKENIZERS_PARALLELISM"] = "false"  # otherwise a forked child prints a warning
        context: Any = multiprocessing.get_context(self._start_method)
        self.connection, child_connection = context.Pipe()
        # The pickler of `multiprocessing` would move torch's weights to shared memory.
        function = self._function if self._start_method == "fork" else pickle.dumps(self._function)
        process = context.Process(target=_run_tasks, args=(child_connection, function), daemon=True)
        with child_connection, _defer_signals():
            process.start()
            self._process = process

    def stop(self) -> int | None:
        """Kill the process, if any, and return its exit code."""
        process, self._process = self._process, None
        if process is None:
            return None
        process.kill()
        process.join()
        self.connection.close()
        return process.exitcode

    def send_task(self, task: Task) -> None:
        """Begin `task`. `connection` becomes readable when `receive_results` has work to do."""
        self._serialized_task, self._crash_count = pickle.dumps(task), 0
        self._begin_attempt()

    def receive_results(self) -> list[Result | Crash]:
        """Return a list of the task's one result, or an empty list if the task was restarted."""
        try:
            result, error = self.connection.recv()
        except EOFError, OSError:
            exit_code = self.stop()
            self._crash_count += 1
            if self._crash_count > MAX_RETRIES:
                return [Crash(exit_code)]
            self._begin_attempt()
            return []
        if error is not None:
            raise RuntimeError(f"a worker raised an exception:\n{error}")
        return [result]

    def run_task(self, task: Task) -> Result | Crash:
        """Return the result of `task`."""
        self.send_task(task)
        while not (results := self.receive_results()):
            pass
        return results[0]

    def _begin_attempt(self) -> None:
        self.start()
        with suppress(OSError):  # the process is dead, which `receive_results` detects
            self.connection.send_bytes(self._serialized_task)


class WorkerPool[Task, Result]:
    """Runs tasks on `workers`, and returns their results in the order of submission."""

    def __init__(self, workers: Iterable[Worker[Task, Result]]) -> None:
        self._idle = list(workers)
        # A task's list of results is empty until the task is complete.
        self._busy: dict[Worker[Task, Result], list[Result | Crash]] = {}
        self._pending: deque[tuple[Task, list[Result | Crash]]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in [*self._idle, *self._busy]:
            worker.stop()

    @property
    def pending_count(self) -> int:
        """The number of submitted tasks whose results have not been collected."""
        return len(self._pending)

    def submit_task(self, task: Task) -> None:
        """Send `task` to an idle worker, and wait for one if necessary."""
        while not self._idle:
            self._receive_results(timeout=None)
        worker = self._idle.pop()
        self._busy[worker] = []
        self._pending.append((task, self._busy[worker]))
        worker.send_task(task)

    def collect_results(self, max_pending: int = 0) -> Iterator[tuple[Task, Result | Crash]]:
        """Yield each complete task with its result, and wait until at most `max_pending` remain."""
        if self._busy:
            self._receive_results(timeout=0)
        while self._pending:
            task, results = self._pending[0]
            if results:
                self._pending.popleft()
                yield task, results[0]
            elif len(self._pending) > max_pending:
                self._receive_results(timeout=None)
            else:
                return

    def _receive_results(self, timeout: float | None) -> None:
        ready = wait([worker.connection for worker in self._busy], timeout)
        for worker in [worker for worker in self._busy if worker.connection in ready]:
            if results := worker.receive_results():
                self._busy.pop(worker).extend(results)
                self._idle.append(worker)


def warm_up_parser(parser: Parser) -> None:
    """Make `parser` create its sessions and tables, so that forked workers share them."""
    with suppress(InputError):  # the model needs tags
        parser.parse([["你好", "。"]])


@contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    """Make parsing use `thread_count` threads in the block."""
    original = os.environ.get(_THREAD_COUNT_VARIABLE)
    os.environ[_THREAD_COUNT_VARIABLE] = str(thread_count)
    try:
        yield
    finally:
        if original is None:
            del os.environ[_THREAD_COUNT_VARIABLE]
        else:
            os.environ[_THREAD_COUNT_VARIABLE] = original


def suppress_warnings() -> None:
    """Disable warnings in this process. Users cannot act on those of AllenNLP's dependencies."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)


@contextmanager
def _defer_signals() -> Iterator[None]:
    """Handle termination signals after the block, which starts a process.

    Python discards a KeyboardInterrupt that is raised in a fork hook. The child inherits the
    mask, so it gets no signal before it has set its own handlers.
    """
    received: list[int] = []
    handlers = {
        signal_number: signal.signal(signal_number, lambda number, _: received.append(number))
        for signal_number in _TERMINATION_SIGNALS
        if current_thread() is main_thread()
    }
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _TERMINATION_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)
        for signal_number, handler in handlers.items():
            signal.signal(signal_number, handler)
        if received:
            signal.raise_signal(received[0])


def _run_tasks(connection: Connection, function: Callable[[Any], Any] | bytes) -> None:
    """Reply to each task on `connection` with the result of `function`, which may be pickled."""
    # A terminal signals the whole process group, and the parent then stops its workers.
    for signal_number in _TERMINATION_SIGNALS:
        is_ignored = signal_number != signal.SIGTERM
        signal.signal(signal_number, signal.SIG_IGN if is_ignored else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _TERMINATION_SIGNALS)
    _close_inherited_sockets(connection.fileno())
    Thread(target=_exit_with_parent, daemon=True).start()
    suppress_warnings()
    with limit_threads(1), suppress(EOFError, ConnectionError):
        run_task = pickle.loads(function) if isinstance(function, bytes) else function
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # OpenMP's thread pool does not survive a fork
        configure_allocator()
        while True:
            task = connection.recv()
            reply: tuple[Any, str | None]
            try:
                reply = run_task(task), None
            except Exception:
                reply = None, traceback.format_exc()
            connection.send(reply)


def _close_inherited_sockets(kept_descriptor: int) -> None:
    """Close all sockets but `kept_descriptor`, which would keep the parent's connections open."""
    with open(os.devnull, "rb") as null, suppress(FileNotFoundError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):  # the listing's own descriptor is closed
                is_socket = stat.S_ISSOCK(os.fstat(descriptor).st_mode)
                if is_socket and descriptor > 2 and descriptor != kept_descriptor:
                    os.dup2(null.fileno(), descriptor)  # its number must not be reused


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
