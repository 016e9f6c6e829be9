"""The machine, and its matrix multiplication throughput, which bounds every system's speed."""

import platform
import timeit

import torch

from xparse.backends.torch_precision import has_bf16, use_fast_fp32_matmul

HAS_BF16 = has_bf16(torch.device("cpu"))
_ROW_COUNT, _INNER_SIZE, _COLUMN_COUNT = 3000, 1200, 4800


def describe_hardware(thread_count: int) -> str:
    """Return one line with the CPU's features and its GFLOP/s on `thread_count` threads."""
    torch.set_num_threads(thread_count)
    throughputs = {"torch's default fp32": _measure_gflops(torch.float32)}
    with use_fast_fp32_matmul():
        throughputs["xparse's fp32"] = _measure_gflops(torch.float32)
    if HAS_BF16:
        throughputs["bf16"] = _measure_gflops(torch.bfloat16)
    summary = ", ".join(f"{gflops:.0f} in {name}" for name, gflops in throughputs.items())
    return (
        f"{platform.machine()} with {torch.backends.cpu.get_cpu_capability()}, "
        f"{'with' if HAS_BF16 else 'without'} bf16; {thread_count} threads; "
        f"torch {torch.__version__}; "
        f"GFLOP/s on one large matrix multiplication: {summary}."
    )


def _measure_gflops(dtype: torch.dtype) -> float:
    left = torch.randn(_ROW_COUNT, _INNER_SIZE, dtype=dtype)
    right = torch.randn(_INNER_SIZE, _COLUMN_COUNT, dtype=dtype)
    seconds = min(timeit.repeat(lambda: left @ right, number=1, repeat=5))
    return 2 * _ROW_COUNT * _INNER_SIZE * _COLUMN_COUNT / seconds / 1e9
