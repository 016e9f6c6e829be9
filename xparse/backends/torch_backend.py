"""The pipeline's Backend protocol on torch, with its device and thread handling."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from xparse.backends.cpu_count import get_thread_count
from xparse.backends.memory import release_free_memory
from xparse.backends.torch_precision import use_fast_fp32_matmul
from xparse.decoding.arrays import Floats
from xparse.errors import InputError
from xparse.features.batching import CPU_BATCH, GPU_BATCH, BatchSize
from xparse.network.steps import Steps
from xparse.pipeline.backend import Step

# With fewer batches than this, one of two threads would soon be idle.
_MIN_BATCHES_FOR_TWO_THREADS = 4


@contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Lower torch's thread count to the CPU quota, which torch ignores, for the block."""
    original_count = torch.get_num_threads()
    if original_count <= (limit := get_thread_count()):
        yield
        return
    torch.set_num_threads(limit)
    try:
        yield
    finally:
        torch.set_num_threads(original_count)


class TorchBackend:
    """Runs the steps of `module`, in evaluation mode, on the device of its parameters."""

    def __init__(self, module: nn.Module) -> None:
        self.module, self.steps = module.eval(), Steps(module)

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters()).device

    @property
    def batch_size(self) -> BatchSize:
        return CPU_BATCH if self.device.type == "cpu" else GPU_BATCH

    def run(self, step: Step, *inputs: Any) -> Sequence[Tensor]:
        device = self.device
        return self.steps.run(step, *(to_tensors(value, device) for value in inputs))

    def to_numpy(self, array: Tensor) -> Floats:
        return array.detach().float().cpu().numpy()

    def release_memory(self) -> None:
        release_free_memory()

    def concatenate(self, arrays: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(arrays))

    @use_fast_fp32_matmul()
    @limit_torch_threads()
    def map[Batch, Result](
        self, process_batch: Callable[[Batch], Result], batches: Sequence[Batch]
    ) -> list[Result]:
        def process_in_inference_mode(batch: Batch) -> Result:
            with torch.inference_mode():
                return process_batch(batch)

        if self.device.type == "cpu" and len(batches) >= _MIN_BATCHES_FOR_TWO_THREADS:
            return _map_in_two_threads(process_in_inference_mode, batches)
        return list(map(process_in_inference_mode, batches))


def to_tensors(inputs: Any, device: torch.device | str = "cpu") -> Any:
    """Return `inputs`, which may be nested dicts, with each NumPy array as a tensor on `device`."""
    if isinstance(inputs, Mapping):
        return {name: to_tensors(value, device) for name, value in inputs.items()}
    return torch.from_numpy(inputs).to(device) if isinstance(inputs, np.ndarray) else inputs


def resolve_device(name: str) -> torch.device:
    """Return the device `name`. Raise `InputError` if torch cannot create a tensor on it."""
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:  # varies by device type
        raise InputError(f"cannot use device {name!r}: {str(error).splitlines()[0]}") from None


def _map_in_two_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Return `function` of each of `items`, from two workers with half of torch's threads each.

    One worker's Python code and small operations, which are single-threaded, then overlap with the
    other's matrix multiplications.
    """
    thread_count = torch.get_num_threads()
    if thread_count == 1:
        return list(map(function, items))
    threads_per_worker = (thread_count + 1) // 2
    pool = ThreadPoolExecutor(2, initializer=torch.set_num_threads, initargs=(threads_per_worker,))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(thread_count)  # the last setting is also the default for new threads
