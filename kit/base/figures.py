"""Numbers as a reader wants them, with only the digits that they earned."""

import math
from typing import Protocol

METRIC_NAMES = {
    "time": "time",
    "first_call": "first call",
    "region_time": "time of one region",
    "script_time": "time of the whole script",
    "growth": "memory kept per call",
    "import_memory": "memory after the imports",
    "event_time": "CUDA event time",
    "host_memory": "peak host memory",
    "gpu_memory": "peak GPU memory",
    "tensor_memory": "peak tensor memory",
    "gpu_utilization": "GPU utilization",
    "cmem": "host memory (cmem)",
    "gmem": "GPU memory (gmem)",
}
MARKS = {"regressed": "▲", "improved": "▼", "unchanged": "=", "inconclusive": "?", "failed": "✕"}
NOTHING = "–"
MIB = 1 << 20


class Bounded(Protocol):
    ratio: float | None
    low: float | None
    high: float | None


class Estimate(Bounded, Protocol):
    pairs: int


def digits(value: float, count: int = 3) -> str:
    places = count - 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{round(value, places):,.{max(0, places)}f}"


def amount(value: float | None, unit: str) -> str:
    if value is None:
        return NOTHING
    if unit == "%":
        return f"{value:.0f}%"
    if unit == "MiB/call":
        scale, name = next(((s, n) for s, n in ((1, "MiB"), (1 / 1024, "KiB")) if value >= s), (1 / MIB, "B"))
        return f"{digits(value / scale, 2)} {name}" if value else "0 B"
    if unit == "MiB":
        return f"{digits(value / 1024)} GiB" if value >= 10240 else f"{value:,.{int(value < 100)}f} MiB"
    scale, name = next(((s, n) for s, n in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if value >= s), (1e-9, "ns"))
    return f"{digits(value / scale)} {name}" if value else "0"


def times(ratio: float | None) -> str:
    if ratio is None:
        return NOTHING
    return f"{ratio:.2f}×" if 0.1 <= ratio < 2 else f"{digits(ratio, 2)}×"


def span(metric: Bounded) -> str:
    if metric.low is None or metric.high is None:
        return NOTHING if metric.ratio is None else "too few pairs"
    return "exact" if metric.low == metric.high else interval(metric.low, metric.high)


def interval(low: float, high: float) -> str:
    start, end = times(low), times(high)
    if start == end:
        start, end = (f"{digits(end, 4 if end >= 1 else 3)}×" for end in (low, high))
    return f"{start.removesuffix('×')}–{end}"


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(words: list[str], most: int = 4) -> str:
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def clipped(text: str, most: int) -> str:
    """Return at most this many characters, ending between words where there are any."""
    return text if len(text) <= most else (text[:most].rpartition(" ")[0] or text[: most - 1]) + "…"


def opening(text: str) -> str:
    return text[:1].upper() + text[1:]


def columns(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def printable(text: str) -> str:
    """A label or a log must not be able to move the cursor or recolour the terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def short_version(version: str) -> str:
    """Return a release as it is, and the start of a commit's hash."""
    return version[:10] if len(version) == 40 else version
