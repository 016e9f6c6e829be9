"""Batching of concurrent requests, and fair scheduling of small and large ones."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

from more_itertools import constrained_batches, flatten, split_into

from xparse.features.dictionary import Dictionary
from xparse.pipeline.parser import Parser
from xparse.processing.rendering import Renderer, TemplateItem, encode_output
from xparse.processing.workers import Crash

# In characters. A small request waits for at most one batch of a large one.
MAX_BATCH_SIZE = 4000


class Batch(NamedTuple):
    """`slices` of the items of requests that have the same `renderer`."""

    renderer: Renderer
    slices: list[Sequence[TemplateItem]]


type RunBatch = Callable[[Batch], list[bytes] | Crash]


class WorkerCrashError(RuntimeError):
    """A batch's worker died on every attempt."""


class _QueuedSlice(NamedTuple):
    renderer: Renderer
    items: Sequence[TemplateItem]
    size: int
    output: asyncio.Future[bytes]


def render_batch(parser: Parser, dictionary: Dictionary | None, batch: Batch) -> list[bytes]:
    """Return the output of each slice of `batch`. `dictionary` applies unless it has its own."""
    renderer, slices = batch
    if renderer.options.dictionary is None:
        renderer = renderer._replace(options=renderer.options._replace(dictionary=dictionary))
    texts = (text for text, _ in renderer.render_items(parser, flatten(slices)))
    return list(map(encode_output, split_into(texts, map(len, slices))))


class Batcher:
    """Passes the queued slices of requests to `batch_functions`, each of which runs in a thread.

    No slice waits for a batch to fill: a batch has what arrived while the workers were busy.
    Batches alternate between the queue of small requests and that of large ones.
    """

    def __init__(self, batch_functions: Sequence[RunBatch]) -> None:
        self._batch_functions = batch_functions
        self._small_queue: deque[_QueuedSlice] = deque()
        self._large_queue: deque[_QueuedSlice] = deque()
        self._has_slices = asyncio.Event()

    @asynccontextmanager
    async def run_batches(self) -> AsyncIterator[None]:
        """Run batches during the block."""
        with ThreadPoolExecutor(len(self._batch_functions)) as executor:
            loops = [self._feed_worker(function, executor) for function in self._batch_functions]
            tasks = list(map(asyncio.create_task, loops))
            try:
                yield
            finally:
                for task in tasks:
                    task.cancel()

    async def render_items(
        self, renderer: Renderer, items: Iterable[TemplateItem], *, is_large: bool
    ) -> AsyncIterator[bytes]:
        """Yield the output of `renderer` for the `items` of one request, a slice at a time.

        At most one slice for each worker is pending, so requests take turns and memory is bounded.
        """

        def get_size(item: TemplateItem) -> int:
            return 1 if isinstance(item, str) else len(item) * renderer.options.k_best

        slices = constrained_batches(items, MAX_BATCH_SIZE, get_len=get_size, strict=False)
        read_slice = partial(next, slices, ())
        queue = self._large_queue if is_large else self._small_queue
        outputs: deque[asyncio.Future[bytes]] = deque()
        try:
            # Splitting a large text into sentences would block the event loop.
            while part := await asyncio.to_thread(read_slice) if is_large else read_slice():
                outputs.append(asyncio.get_running_loop().create_future())
                queue.append(_QueuedSlice(renderer, part, sum(map(get_size, part)), outputs[-1]))
                self._has_slices.set()
                if len(outputs) >= len(self._batch_functions):
                    yield await outputs.popleft()
            while outputs:
                yield await outputs.popleft()
        finally:
            for output in outputs:  # the client disconnected, or a slice failed
                output.cancel()

    async def _feed_worker(self, run_batch: RunBatch, executor: ThreadPoolExecutor) -> None:
        queues = [self._small_queue, self._large_queue]
        while True:
            while not any(queues):
                self._has_slices.clear()
                await self._has_slices.wait()
            if queues[0] and (slices := _pop_batch(queues[0])):
                await _resolve_slices(slices, run_batch, executor)
            queues.reverse()


def _pop_batch(queue: deque[_QueuedSlice]) -> list[_QueuedSlice]:
    """Remove and return the first slice of `queue`, and later ones that can share its batch."""
    batch: list[_QueuedSlice] = []
    size = 0
    for _ in range(len(queue)):
        queued = queue.popleft()
        if queued.output.cancelled():
            continue
        fits = size + queued.size <= MAX_BATCH_SIZE
        if not batch or (fits and queued.renderer == batch[0].renderer):
            batch.append(queued)
            size += queued.size
        else:
            queue.append(queued)
    return batch


async def _resolve_slices(
    slices: list[_QueuedSlice], run_batch: RunBatch, executor: ThreadPoolExecutor
) -> None:
    """Set the output of each of `slices`, from `run_batch` on a thread of `executor`."""
    batch = Batch(slices[0].renderer, [queued.items for queued in slices])
    try:
        outputs = await asyncio.get_running_loop().run_in_executor(executor, run_batch, batch)
        if isinstance(outputs, Crash):
            raise WorkerCrashError(f"the text was not parsed: {outputs}")
    except Exception as error:
        for queued in slices:
            if len(slices) > 1:  # so that only the request that causes the error gets it
                await _resolve_slices([queued], run_batch, executor)
            elif not queued.output.done():
                queued.output.set_exception(error)
        return
    for queued, output in zip(slices, outputs, strict=True):
        if not queued.output.done():
            queued.output.set_result(output)
