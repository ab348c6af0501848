"""What the probe is asked, and what it sends back. Sizes are bytes."""

from __future__ import annotations

from typing import Any, NamedTuple


class Order(NamedTuple):
    is_simulated: bool
    calls: int
    # The name by which the workload's file is shown, and the only lines of it whose work counts.
    name: str
    lines: tuple[int, int] | None = None


class Place(NamedTuple):
    """The line that asked for some work. The backward pass belongs to the forward line that caused it."""

    file: str
    function: str
    line: int
    # The functions above it, innermost first.
    callers: tuple[str, ...] = ()
    is_backward: bool = False


class Operation(NamedTuple):
    """An operator with its tensors, each as a dtype and a shape, and what one run of it costs."""

    name: str
    inputs: tuple[tuple[str, tuple[int, ...]], ...] = ()
    outputs: tuple[tuple[str, tuple[int, ...]], ...] = ()
    # `wait`, `to host`, `to device`, `graph break` or `recompilation`, if it is one of those.
    effect: str = ""
    on_gpu: bool = False
    flops: int = 0
    moved: int = 0
    # Why torch.compile did it.
    reason: str = ""


class Record(NamedTuple):
    # For each call: the fields of a `Place` and an `Operation`, and their count, in the order of their first run.
    calls: list[list[Any]]
    peak: int
    # The storages that are alive at the peak: the fields of a `Place`, a size, and how many have those.
    at_peak: list[Any]
    # Sentences on what stood in for a GPU's ways and for weights.
    stand_ins: list[str]
    # For each name of a function that has asked for work, digests of its code.
    code: dict[str, list[str]]
