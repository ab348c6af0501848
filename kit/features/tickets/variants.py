"""Merge a ticket's script for an older version with its script for a newer one."""

import ast
import difflib
from collections.abc import Iterator

from packaging.version import Version

from kit.features.scripts.pasted import Script
from kit.model.workload import modules_of

FLAG = "is_newer_release"
_INDENT = "    "


def merged(old: Script, new: Script, package: str, since: Version) -> Script:
    """Return one script that does what `new` does from `since` on, and what `old` does before.

    What the two share is written once, so that both sides have the same regions, and every later release has a script.
    """
    olds, news = _statements(old.source), _statements(new.source)
    before, after = ([ast.dump(node) for node, _ in statements] for statements in (olds, news))
    lines: list[str] = []
    has_flag = False
    for kind, a, b, c, d in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if kind == "equal":
            lines += [text for _, text in news[c:d]]
            continue
        if not has_flag:
            has_flag = True
            release = f"re.findall(r'\\d+', importlib.metadata.version({package!r}))"
            # Imports above the first statement are paid for once, and are in no region.
            lines += [f"import {module}" for module in sorted(_modules(olds[a:b]) & _modules(news[c:d]))]
            lines += ["import importlib.metadata, re", f"{FLAG} = [*map(int, {release})] >= {_numbers(since)}"]
        lines += _either(olds[a:b], news[c:d])
    note = f"The ticket has a script for each version. They are merged: `{FLAG}` holds from {package} {since} on."
    requirements = tuple(line for line in new.requirements if line in old.requirements)
    notes = tuple(dict.fromkeys((*old.notes, *new.notes, note)))
    return Script("\n".join(lines) + "\n", requirements, new.python or old.python, notes)


def _modules(statements: list[tuple[ast.Module, str]]) -> set[str]:
    return {module for tree, _ in statements for node in tree.body for module in modules_of(node)}


def _numbers(version: Version) -> list[int]:
    """Without its last zeros, 1.2.0 is not later than 1.2."""
    numbers = list(version.release)
    while numbers and not numbers[-1]:
        numbers.pop()
    return numbers


def _statements(source: str) -> list[tuple[ast.Module, str]]:
    """Return each statement with its text, and the comments above it. Those that share a line are one."""
    lines, start = source.split("\n"), 0
    statements: list[tuple[ast.Module, str]] = []
    for node in ast.parse(source).body:
        end = node.end_lineno or 0
        text = "\n".join(lines[start:end]).strip("\n")
        if node.lineno <= start:
            earlier, before = statements.pop()
            statements.append((ast.Module([*earlier.body, node], []), f"{before}\n{text}".rstrip()))
        else:
            statements.append((ast.Module([node], []), text))
        start = end
    return statements


def _either(olds: list[tuple[ast.Module, str]], news: list[tuple[ast.Module, str]]) -> Iterator[str]:
    """The last statements share a line where they can, since only then can that line be timed on both sides."""
    shared: list[str] = []
    while olds and news and (line := _on_one_line(olds[-1][0], *news[-1])):
        olds, news, shared = olds[:-1], news[:-1], [line, *shared]
    if olds or news:
        for head, statements in ((f"if {FLAG}:", news), ("else:", olds)):
            yield head
            # Unlike indenting the text, this leaves a string of several lines as it is.
            block = ast.If(ast.Constant(True), [node for tree, _ in statements for node in tree.body], [])
            yield ast.unparse(block).partition("\n")[2] or f"{_INDENT}pass"
    yield from shared


def _on_one_line(old: ast.Module, new: ast.Module, text: str) -> str | None:
    match old.body, new.body:
        case [ast.Expr(value=before)], [ast.Expr(value=after)]:
            targets = ""
        case [ast.Assign(targets=was, value=before)], [ast.Assign(targets=now, value=after)]:
            if list(map(ast.dump, was)) != list(map(ast.dump, now)):
                return None
            targets = "".join(f"{ast.unparse(target)} = " for target in now)
        case _:
            return None
    marks = [line for line in text.split("\n") if line.startswith("# %%")]
    ending = text[text.rfind("  # %") :] if "  # %" in text.rpartition("\n")[2] else ""
    choice = ast.unparse(ast.IfExp(ast.Name(FLAG), after, before))
    return "\n".join([*marks, f"{targets}{choice}{ending}"])
