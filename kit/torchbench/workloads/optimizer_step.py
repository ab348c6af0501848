"""Time an optimizer's step() alone, on the parameters of a model, as TorchBench's optimizer sweep does."""

import torch

# isort: split
from typing import Callable

import tb_optim


def setup(model: str, optimizer: str, flags: str = "default", device: str = "cpu") -> Callable[[], None]:
    case = tb_optim.Case(model, optimizer, flags, device)
    with case.may_be_refused():
        instance = getattr(torch.optim, optimizer)(case.parameters, **case.options)

    def step() -> None:
        instance.step()

    timed: Callable[[], None] = case.timed(step)
    return timed
