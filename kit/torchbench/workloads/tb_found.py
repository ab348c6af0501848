"""What was found in a TorchBench checkout. A run that is given one replaces this file."""

from __future__ import annotations

FOLDER = ""
# For each model that the checkout can build: the shape and the type of each parameter.
SHAPES: dict[str, list[tuple[list[int], str]]] = {}
# For each that neither the checkout nor the kit can build: the reason.
REASONS: dict[str, str] = {}
