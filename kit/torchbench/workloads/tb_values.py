"""Seeded values that are cheap to make and do not depend on a library's initialisation."""

from __future__ import annotations

import zlib

import torch

# A prime, so that the repeats do not line up with the rows of a weight.
_PERIOD = 65_521


def noise(seed: int) -> torch.Tensor:
    """Return a block of values that are uniform in [0, 1)."""
    return torch.rand(_PERIOD, generator=torch.Generator().manual_seed(seed))


def fill(tensor: torch.Tensor, block: torch.Tensor) -> torch.Tensor:
    """Repeat `block` through a contiguous tensor, which is far faster than drawing every element."""
    flat = tensor.view(-1)
    rows, rest = divmod(len(flat), len(block))
    if rows:
        flat[: len(flat) - rest].view(rows, -1).copy_(block)
    flat[len(flat) - rest :].copy_(block[:rest])
    return tensor


def seed_weights(module: torch.nn.Module, spread: float | None = None) -> None:
    """Set every parameter from its name, so that outputs can be compared between releases.

    Weights have the standard deviation `spread`, or else one that keeps the scale of their input.
    """
    for name, parameter in module.named_parameters():
        block = (noise(zlib.crc32(name.encode())) - 0.5) * 12**0.5
        if name.endswith("gain") or (parameter.dim() == 1 and name.endswith("weight")):
            block = 1 + 0.02 * block
        elif parameter.dim() < 2:
            # Biases that are not zero keep a deep network's activations clear of denormals.
            block *= 0.02
        else:
            block *= spread or parameter[0].numel() ** -0.5
        fill(parameter.detach(), block)
