"""Name the spans that a script has timed by the lines that a reader would point to."""

import ast
from collections import Counter
from collections.abc import Sequence
from typing import Any

from kit.inputs.clocks import Function, identifiers
from kit.model.workload import Region
from kit.worker.messages import STEPS, Span

Lines = tuple[int, int]


def named(spans: Sequence[Span], source: str) -> list[Region]:
    phases = [
        Region(
            start=span.start, end=span.end, kind=STEPS, lines=(0, 0), case={"phase": span.end}, step=span.labels["step"]
        )
        for span in spans
        if span.kind == STEPS
    ]
    by_key = {region.key: region for region in (*phases, *_by_lines([s for s in spans if s.kind != STEPS], source))}
    return [by_key[f"{span.start} > {span.end}"] for span in spans]


def _by_lines(spans: Sequence[Span], source: str) -> list[Region]:
    tree = ast.parse(source)
    stacks = [(_stack(span.start), _stack(span.end)) for span in spans]
    regions = []
    for span, (start, end) in zip(spans, stacks, strict=True):
        lines = _lines(tree, span, start, end, stacks)
        case = {"lines": lines_text(lines)} | {name: value for name, value in span.labels.items() if name != "lines"}
        case |= {"clock": "CPU time"} if span.kind == "cpu clock" else {}
        regions.append(Region(start=span.start, end=span.end, kind=span.kind, lines=lines, case=case))
    return _told_apart(regions)


def lines_text(lines: Lines) -> str:
    return str(lines[0]) if lines[0] == lines[1] else "{}-{}".format(*lines)


def _stack(place: str) -> list[int]:
    return [int(word) for word in place.split() if ":" not in word]


def _lines(tree: ast.Module, span: Span, start: list[int], end: list[int], every: list[tuple[Any, Any]]) -> Lines:
    """Start where the two ends part, and go out to the caller for as long as that is inside a timing helper."""
    shortest = min(len(start), len(end))
    depth = next((depth for depth in range(shortest) if start[depth] != end[depth]), shortest - 1)
    is_whole = span.kind == "statements"
    lines = _statement(tree, start[depth], end[depth]) if is_whole else _between(tree, start[depth], end[depth])
    while depth and _is_in_helper(tree, lines, start, end, depth, every):
        depth -= 1
        lines = _statement(tree, start[depth], start[depth])
    return lines


def _is_in_helper(tree: ast.Module, lines: Lines, start: list[int], end: list[int], depth: int, every: Any) -> bool:
    functions = [_around(tree, line, Function | ast.Lambda) for line in (start[depth], end[depth])]
    if functions[0] is not functions[1] or not isinstance(functions[0], Function):
        return True
    inside = [node for node in ast.walk(functions[0]) if lines[0] <= getattr(node, "lineno", 0) <= lines[1]]
    parameters = {node.arg for node in ast.walk(functions[0].args) if isinstance(node, ast.arg)} - {"self"}
    calls_argument = any(isinstance(n, ast.Call) and getattr(n.func, "id", "") in parameters for n in inside)
    hands_it_on = any(isinstance(n, ast.Call) and "timeit" in identifiers([n.func]) for n in inside)
    callers = {tuple(other[:depth]) for other, _ in every if other[depth:] == start[depth:]}
    return calls_argument or hands_it_on or len(callers) > 1 or any(isinstance(node, ast.Yield) for node in inside)


def _around(tree: ast.Module, line: int, kinds: Any) -> Any:
    """Return the innermost node of these kinds that the line is in."""
    around = [n for n in ast.walk(tree) if isinstance(n, kinds) and n.lineno <= line <= (n.end_lineno or 0)]
    return around[-1] if around else None


def _statement(tree: ast.Module, first: int, last: int) -> Lines:
    ends = [_around(tree, line, ast.stmt) for line in (first, last)]
    return (ends[0].lineno, max(last, ends[1].end_lineno)) if all(ends) else (first, last)


def _between(tree: ast.Module, first: int, last: int) -> Lines:
    """Return the statements between two clock reads or, if the second comes round again, the loop that has both."""
    if first >= last:
        loop = _around(tree, last, ast.For | ast.AsyncFor | ast.While)
        is_with = isinstance(_around(tree, last, ast.stmt), ast.With | ast.AsyncWith)
        return (loop.lineno, loop.end_lineno) if loop and not is_with else _statement(tree, last, first)
    inside = [n for n in ast.walk(tree) if isinstance(n, ast.stmt) and first < n.lineno <= (n.end_lineno or 0) < last]
    # What reports the stretch before, or moves its mark, is not what a reader means.
    working = [node for node in inside if not _is_bookkeeping(node)] or inside
    if not working:
        return first, last
    return min(node.lineno for node in working), max(node.end_lineno or 0 for node in working)


def _is_bookkeeping(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(value=ast.Call(func=ast.Name(id="print"))) | ast.Assign(value=ast.Name()):
            return True
    return False


def _told_apart(regions: list[Region]) -> list[Region]:
    totals, seen = Counter(repr(region.case) for region in regions), Counter[str]()
    apart = []
    for region in regions:
        seen[repr(region.case)] += 1
        part = {"part": seen[repr(region.case)]} if totals[repr(region.case)] > 1 else {}
        apart.append(region.model_copy(update={"case": region.case | part}))
    return apart
