"""Floating-point precision on torch: bf16 training and parsing, and fast fp32 on AMD CPUs."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from xparse.errors import InputError


def has_bf16(device: torch.device) -> bool:
    """Return whether `device` has bf16 instructions. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(map(capabilities.get, ("avx512_bf16", "amx_bf16")))


def convert_to_bf16(model: nn.Module, device: torch.device) -> None:
    """Convert the weights of `model`, which is on `device`, to bf16 in place, for parsing only."""
    if not has_bf16(device):
        raise InputError(
            f"torch detects no bf16 instructions on the {device.type}, and emulated bf16 is "
            "slower than fp32; use fp32 or, on a CPU, int8"
        )
    model.to(torch.bfloat16)


@contextmanager
def use_mixed_precision(
    model: nn.Module, bf16: bool | None, device: torch.device
) -> Iterator[None]:
    """Run the matrix multiplications of `model` in bf16 for the block, if `bf16` is true.

    None means `has_bf16(device)`. Weights, LSTM cell states and losses stay in fp32.
    """
    with ExitStack() as stack:
        if has_bf16(device) if bf16 is None else bf16:
            stack.enter_context(torch.autocast(device.type, dtype=torch.bfloat16))
            # Autocast runs cuDNN's RNNs in fp16, whose gradients underflow without loss scaling.
            if device.type == "cuda":
                stack.enter_context(run_rnns_in_fp32(model, device))
        yield


@contextmanager
def run_rnns_in_fp32(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Disable autocast on `device` during each call to an RNN of `model`, for the block."""
    with ExitStack() as hooks, ExitStack() as current_call:

        def disable_autocast(module: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
            current_call.enter_context(torch.autocast(device.type, enabled=False))
            return _convert_to_fp32(inputs)

        for module in model.modules():
            if isinstance(module, nn.RNNBase):
                hooks.enter_context(module.register_forward_pre_hook(disable_autocast))
                hooks.enter_context(module.register_forward_hook(lambda *_: current_call.close()))
        yield


def _convert_to_fp32(value: Any) -> Any:
    """Return `value`, which may be nested tuples, with each tensor in fp32."""
    if isinstance(value, Tensor | PackedSequence):
        return value.float()
    return tuple(map(_convert_to_fp32, value)) if isinstance(value, tuple) else value


@contextmanager
def use_fast_fp32_matmul() -> Iterator[None]:
    """Dispatch fp32 matrix multiplications to oneDNN for the block, on an AMD CPU with AVX-512.

    By default torch uses MKL, which uses half the width of AMD's AVX-512 units. Allowing bf16
    arithmetic selects oneDNN, which uses the full width. oneDNN computes in bf16 only on CPUs with
    AMX, so the results keep fp32 precision.
    """
    with _allow_bf16_matmul() if _is_onednn_faster_and_exact() else nullcontext():
        yield


@contextmanager
def _allow_bf16_matmul() -> Iterator[None]:
    settings = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    original_precision, settings.fp32_precision = settings.fp32_precision, "bf16"
    try:
        yield
    finally:
        settings.fp32_precision = original_precision


@functools.cache
def _is_onednn_faster_and_exact() -> bool:
    capabilities = torch.cpu.get_capabilities()
    if not (capabilities.get("avx512_f") and "AMD" in str(capabilities.get("cpu_name"))):
        return False
    probe = torch.full((256, 256), 1 + 2**-20)  # bf16 would round it to 1
    with _allow_bf16_matmul():
        return torch.equal(probe @ torch.eye(256), probe)
