"""Steps for a GPU. Each function that takes `device` does a set-up, and returns the function to time."""

import time
from collections.abc import Callable
from typing import Any

import torch

# A GPU runs one or two million cycles a millisecond.
CYCLES = 30_000_000
ADDED_CYCLES = 0
READS_BACK = False
ASKS_ON_IMPORT = False
MEBIBYTES = 64
SHARE_OF_CARD = 0.0
CHANNELS_LAST = False
SCALE = 1.0

if ASKS_ON_IMPORT:
    # After this, no fork can use the GPU.
    torch.cuda.is_available()


def wait() -> None:
    torch.cuda.synchronize()


def products(device: str) -> Callable[[], None]:
    square = torch.ones(4096, 4096, device=device)

    def step() -> None:
        torch.mm(square, square)

    return step


def spin() -> None:
    torch.cuda._sleep(CYCLES)


def spinning(device: str) -> Callable[[], Any]:
    held = torch.ones(1, device=device)

    def step() -> Any:
        spin()
        return held

    return step


def load_batch() -> None:
    until = time.perf_counter() + 0.015
    while time.perf_counter() < until:
        pass


def regularise() -> None:
    if ADDED_CYCLES:
        torch.cuda._sleep(ADDED_CYCLES)


def log_loss(loss: Any) -> None:
    if READS_BACK:
        loss.item()


def training(device: str) -> Callable[[], None]:
    loss = torch.ones(1, device=device)

    def step() -> None:
        load_batch()
        spin()
        regularise()
        log_loss(loss)

    return step


def streaming(device: str) -> Callable[[], Any]:
    held, stream = torch.ones(1, device=device), torch.cuda.Stream()

    def step() -> Any:
        with torch.cuda.stream(stream):
            spin()
        return held

    return step


def allocating(device: str) -> Callable[[], None]:
    def step() -> None:
        size = int(SHARE_OF_CARD * torch.cuda.mem_get_info()[1]) or MEBIBYTES << 20
        torch.empty(size, dtype=torch.uint8, device=device)
        spin()

    return step


def convolving(device: str) -> Callable[[], Any]:
    layout = torch.channels_last if CHANNELS_LAST else torch.contiguous_format
    images = torch.randn(2, 64, 16, 16).to(device).contiguous(memory_format=layout)
    weights = [(torch.randn(64, 64, 3, 3) * (1 / 24)).to(device).contiguous(memory_format=layout) for _ in range(12)]

    def step() -> Any:
        hidden = images
        for weight in weights:
            hidden = torch.nn.functional.conv2d(hidden, weight, padding=1)
        return hidden * SCALE

    return step


def compiling(device: str) -> Any:
    weights = [torch.ones(1000, device=device, requires_grad=True) for _ in range(10)]
    for weight in weights:
        weight.grad = torch.ones_like(weight)
    return torch.compile(torch.optim.Adam(weights, fused=True).step)


def reducing(device: str) -> Callable[[], Any]:
    can_use_nccl = device == "cuda" and torch.cuda.device_count() > 1
    torch.distributed.init_process_group("nccl" if can_use_nccl else "gloo")
    return lambda: torch.distributed.all_reduce(torch.ones(1000, device=device))
