"""TorchBench's optimizer grid, under its own labels."""

from kit.features.signals.grid import COMPILED, OPTIMIZERS, implementation

__all__ = ["COMPILED", "OPTIMIZERS", "implementation"]
