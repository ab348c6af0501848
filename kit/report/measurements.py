"""What `kit.measure` found, as text and for a notebook. Only the plot needs matplotlib."""

import html
import statistics
from collections.abc import Mapping, Sequence

from kit.base.figures import amount, columns, count, interval, listed, times
from kit.model.measurement import Measurement
from kit.model.timeline import Moment
from kit.report import plots

FIGURES = {
    "event_time": ("CUDA event time", "s"),
    "host_memory_added": ("host memory added", "MiB"),
    "host_memory": ("peak host memory", "MiB"),
    "gpu_memory_added": ("GPU memory added", "MiB"),
    "gpu_memory": ("peak GPU memory", "MiB"),
    "gpu_memory_reserved": ("peak GPU memory reserved", "MiB"),
    "gpu_utilization": ("GPU utilization", "%"),
}


def _rows(found: Mapping[str, Measurement]) -> list[list[str]]:
    every = list(found.values())
    rows = [["", *map(str, found)]] if any(found) else []
    rows.append(["time", *(amount(each.time, "s") for each in every)])
    if any(each.ratio for each in every):
        rows.append(["ratio (95% interval)", *map(_ratio, every)])
    if any(each.calls > 1 for each in every):
        rows.append(["middle half", *map(_middle_half, every)])
        rows.append(["first call", *(amount(each.first_call, "s") for each in every)])
    for name, (title, unit) in FIGURES.items():
        if any(getattr(each, name) is not None for each in every):
            rows.append([title, *(_figure(each, name, unit) for each in every)])
    if any(each.lazy for each in every):
        rows.append(["not timed", *map(_not_timed, every)])
    return rows


def _figure(found: Measurement, name: str, unit: str) -> str:
    text = amount(getattr(found, name), unit)
    return f"at least {text}" if name.startswith("host_memory") and found.host_memory_is_lower_bound else text


def _not_timed(found: Measurement) -> str:
    return f"the work of the lazy {listed(list(found.lazy))} in its output" if found.lazy else ""


def _ratio(found: Measurement) -> str:
    return f"{times(found.ratio)} ({interval(found.low, found.high)})" if found.low and found.high else "the baseline"


def _middle_half(found: Measurement) -> str:
    low, _, high = statistics.quantiles(found.samples, method="inclusive")
    return f"{amount(low, 's')} to {amount(high, 's')}, in {count(found.calls, 'call')}"


def as_text(found: Mapping[str, Measurement]) -> str:
    return "\n".join(columns(_rows(found)))


def as_html(found: Mapping[str, Measurement]) -> str:
    def cell(tag: str, text: str) -> str:
        return f'<{tag} style="text-align:left">{html.escape(text)}</{tag}>'

    rows = [
        cell("th", title) + "".join(cell("td" if title else "th", t) for t in texts) for title, *texts in _rows(found)
    ]
    table = f'<div class="tex2jax_ignore"><table>{"".join(f"<tr>{row}</tr>" for row in rows)}</table></div>'
    shown = {name: each.timeline for name, each in found.items()}
    return table + (timelines_html(shown) if has_a_story(shown) else "")


def has_a_story(timelines: Mapping[str, Sequence[Moment]]) -> bool:
    """A plot of flat lines is not worth its room, or the time to draw it."""
    moments = [moment for timeline in timelines.values() for moment in timeline]
    sizes = [moment.host_memory for moment in moments]
    return any(moment.gpu_memory for moment in moments) or max(sizes, default=0) - min(sizes, default=0) > 16


def timelines_html(timelines: Mapping[str, Sequence[Moment]]) -> str:
    picture = plots.timelines(timelines)
    return f'<img src="{picture.wide}" alt="{picture.description}" style="max-width:100%">'
