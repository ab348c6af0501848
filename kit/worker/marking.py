"""Rewrite a script so that its clock reads, or its statements, tell a `Timekeeper`. Nothing else changes."""

from __future__ import annotations

import ast
from typing import Any

from .messages import Outline

KEEPER = "__kit_timekeeper__"


def find_lines(tree: ast.AST, first: int, last: int) -> tuple[list[ast.stmt], int, int] | None:
    """Return the block, and the slice of it, whose whole statements lie on these lines."""
    for node in ast.walk(tree):
        for field in ("body", "orelse", "finalbody"):
            block = getattr(node, field, None)
            if not isinstance(block, list):
                continue
            touched = [i for i, s in enumerate(block) if s.lineno <= last and s.end_lineno >= first]
            if touched and block[touched[0]].lineno >= first and block[touched[-1]].end_lineno <= last:
                return block, touched[0], touched[-1] + 1
    return None


def called_name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def statement_at(text: str, place: ast.AST) -> Any:
    """Parse a statement, and give all of it the position of `place`."""
    statement = ast.parse(text).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement


def mark(tree: ast.Module, outline: Outline) -> ast.Module:
    if outline.last_line:
        tree.body = [node for node in tree.body if node.lineno <= outline.last_line]
    for call in [node for node in ast.walk(tree) if isinstance(node, ast.Call)]:
        if called_name(call) in outline.clocks:
            call.func = ast.copy_location(ast.Call(ast.Name(KEEPER, ast.Load()), [call.func], []), call.func)
    for first, last, repeats in outline.timed:
        if place := find_lines(tree, first, last):
            block, start, stop = place
            block[start:stop] = [_timed(block[start:stop], first, last, repeats, outline.keeps_values)]
    return ast.fix_missing_locations(tree)


def _timed(statements: list[ast.stmt], first: int, last: int, repeats: bool, keeps_value: bool) -> ast.stmt:
    if keeps_value and isinstance(statements[-1], ast.Expr):
        # The first is kept, since the sides need not make the same number of passes.
        name = f"the value of line {statements[-1].lineno}"
        keeping = statement_at(f"{KEEPER}.values.setdefault({name!r})", statements[-1])
        keeping.value.args.append(statements[-1].value)
        statements[-1] = keeping
    opening = f"for __kit_call__ in {KEEPER}.repeats" if repeats else f"with {KEEPER}.statements"
    around = statement_at(f"{opening}({first}, {last}): pass", statements[0])
    around.body, around.end_lineno = statements, statements[-1].end_lineno
    around.end_col_offset = statements[-1].end_col_offset
    return around  # type: ignore[no-any-return]


def rebound_names(timed: list[ast.stmt]) -> list[str]:
    """Each call needs these as they were, or `df = df.dropna()` would be given its own output."""
    names = [node for statement in timed for node in ast.walk(statement) if isinstance(node, ast.Name)]
    return sorted({node.id for node in names if not isinstance(node.ctx, ast.Load)})
