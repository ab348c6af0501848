"""What `kit.measure` finds, and its table as text and HTML."""

import html
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from kit.base.errors import InputError
from kit.base.figures import amount, columns, count, interval, listed, times
from kit.timing.timeline import Timeline, is_worth_plotting, timelines_html

NOT_A_DECORATOR = "measure is not a decorator. Leave the function as it is, and write kit.measure(lambda: f(x))."
# The title and the unit of each further row of its table.
FIGURES = {
    "event_time": ("CUDA event time", "s"),
    "host_memory_added": ("host memory added", "MiB"),
    "host_memory": ("peak host memory", "MiB"),
    "gpu_memory_added": ("GPU memory added", "MiB"),
    "gpu_memory": ("peak GPU memory", "MiB"),
    "gpu_memory_reserved": ("peak GPU memory reserved", "MiB"),
    "gpu_utilization": ("GPU utilization", "%"),
}


@dataclass(repr=False)
class Measurement:
    """Times are seconds per call, sizes are MiB, and utilization is in percent. None was not measured."""

    time: float
    first_call: float
    event_time: float | None
    host_memory: float
    gpu_memory: float | None
    gpu_utilization: float | None
    calls: int
    samples: tuple[float, ...] = ()
    # How far each peak rose above what was in use at the start.
    host_memory_added: float = 0
    gpu_memory_added: float | None = None
    # The peak of what torch's allocator took from the GPU, in use or not.
    gpu_memory_reserved: float | None = None
    timeline: Timeline = field(default_factory=Timeline)
    # Among several functions: its time over the first one's, and the 95% interval of that.
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    # Both host figures come from samples, which can miss a short spike.
    host_memory_is_lower_bound: bool = False
    # The types of the lazy objects inside the output, whose work is not in the times.
    lazy: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return as_text({"": self})

    def _repr_html_(self) -> str:
        return as_html({"": self})

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(NOT_A_DECORATOR)

    def __enter__(self) -> "Measurement":
        raise InputError("A with block takes no function. Write `with kit.measure() as m:`, and put the code inside.")

    def __exit__(self, *_: Any) -> None:
        """A with statement looks for this before it enters."""


class Measurements(dict[str, Measurement]):
    """Several functions' measurements, by name."""

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


def _rows(measurements: Mapping[str, Measurement]) -> list[list[str]]:
    every = list(measurements.values())
    rows = [["", *map(str, measurements)]] if any(measurements) else []
    rows.append(["time", *(amount(measurement.time, "s") for measurement in every)])
    if any(measurement.ratio for measurement in every):
        rows.append(["ratio (95% interval)", *map(_ratio, every)])
    if any(measurement.calls > 1 for measurement in every):
        rows.append(["middle half", *map(_middle_half, every)])
        rows.append(["first call", *(amount(measurement.first_call, "s") for measurement in every)])
    for name, (title, unit) in FIGURES.items():
        if any(getattr(measurement, name) is not None for measurement in every):
            rows.append([title, *(_figure(measurement, name, unit) for measurement in every)])
    if any(measurement.lazy for measurement in every):
        rows.append(["not timed", *map(_not_timed, every)])
    return rows


def _figure(measurement: Measurement, name: str, unit: str) -> str:
    text = amount(getattr(measurement, name), unit)
    return f"at least {text}" if name.startswith("host_memory") and measurement.host_memory_is_lower_bound else text


def _not_timed(measurement: Measurement) -> str:
    return f"the work of the lazy {listed(list(measurement.lazy))} in its output" if measurement.lazy else ""


def _ratio(measurement: Measurement) -> str:
    return (
        f"{times(measurement.ratio)} ({interval(measurement.low, measurement.high)})"
        if measurement.low and measurement.high
        else "the baseline"
    )


def _middle_half(measurement: Measurement) -> str:
    low, _, high = statistics.quantiles(measurement.samples, method="inclusive")
    return f"{amount(low, 's')} to {amount(high, 's')}, in {count(measurement.calls, 'call')}"


def as_text(measurements: Mapping[str, Measurement]) -> str:
    return "\n".join(columns(_rows(measurements)))


def as_html(measurements: Mapping[str, Measurement]) -> str:
    def cell(tag: str, text: str) -> str:
        return f'<{tag} style="text-align:left">{html.escape(text)}</{tag}>'

    rows = [
        cell("th", title) + "".join(cell("td" if title else "th", t) for t in texts)
        for title, *texts in _rows(measurements)
    ]
    table = f'<div class="tex2jax_ignore"><table>{"".join(f"<tr>{row}</tr>" for row in rows)}</table></div>'
    shown = {name: measurement.timeline for name, measurement in measurements.items()}
    return table + (timelines_html(shown) if is_worth_plotting(shown) else "")
