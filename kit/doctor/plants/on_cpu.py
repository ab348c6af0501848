"""Steps for the CPU. Each function that takes `device` does a set-up, and returns the function to time."""

import itertools
import time
from collections.abc import Callable

ROUNDS = 200_000
CHECKED_ROUNDS = 1
ANSWER = 1.0
MEBIBYTES = 0


def wait() -> None:
    """Nothing is queued on a CPU."""


def _count(rounds: int) -> int:
    total = 0
    for _ in itertools.repeat(None, rounds):
        total = (total * 3 + 1) % 251
    return total


def sleeping(device: str) -> Callable[[], None]:
    return lambda: time.sleep(0.02)


def counting(device: str) -> Callable[[], int]:
    return lambda: _count(ROUNDS)


def allocating(device: str) -> Callable[[], int]:
    return lambda: len(b"x" * (MEBIBYTES << 20))


def validate() -> int:
    return _count(CHECKED_ROUNDS)


def validating(device: str) -> Callable[[], float]:
    def step() -> float:
        _count(100_000)
        validate()
        return ANSWER

    return step
