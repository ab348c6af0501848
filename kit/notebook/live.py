"""The intervals of a comparison, drawn as they narrow."""

import html
import math

from kit.base.figures import Estimate, count, span, times

MAX_BARS = 8


def narrowing(history: list[Estimate]) -> str:
    shown = [metric for metric in history if metric.ratio][-MAX_BARS:]
    if not shown:
        return ""
    latest = shown[-1]
    marks = [math.log(value) for value in (1, latest.ratio, latest.low, latest.high) if value]
    pad = max(0.1, (max(marks) - min(marks)) / 2)
    left, width = min(marks) - pad, max(marks) - min(marks) + 2 * pad

    def place(ratio: float) -> float:
        return round(min(100, max(0, 100 * (math.log(ratio) - left) / width)), 1)

    rows = []
    for metric in shown:
        low, high = (place(metric.low), place(metric.high)) if metric.low and metric.high else (0, 100)
        pieces = [
            f"left:{low}%;width:{high - low}%;top:7px;height:4px;background:#8a94a3;opacity:{1 if metric.low else 0.3}",
            f"left:{place(1)}%;width:1px;top:0;height:18px;background:currentColor",
            f"left:{place(metric.ratio or 1)}%;width:8px;margin-left:-4px;top:5px;height:8px;background:#0b6bcb",
        ]
        bar = "".join(f'<span style="position:absolute;{piece}"></span>' for piece in pieces)
        text = html.escape(f"{count(metric.pairs, 'pair')}: {times(metric.ratio)} ({span(metric)})")
        rows.append(
            '<div style="display:flex;gap:12px;line-height:18px">'
            f'<span style="position:relative;flex:0 0 260px">{bar}</span>{text}</div>'
        )
    return "".join(rows) + '<div style="opacity:.7;line-height:18px">The upright line is no change.</div>'
