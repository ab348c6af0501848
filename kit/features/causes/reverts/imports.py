"""What a source file takes from the other files of its package."""

import ast
import posixpath
from collections.abc import Iterator
from pathlib import PurePosixPath

from kit.features.causes.reverts.modules import Module


def taken_by(module: Module, file: str) -> set[tuple[str, str]]:
    """Return each module that it imports, as a path without an ending, with each name that it takes from there.

    Whether such a name is a module itself is not known, so it is given both ways.
    """
    taken, aliases = set(), {}
    for node in ast.walk(module.tree):
        for path, name, alias in _imported(node, file):
            whole = posixpath.join(path, name).rstrip("/")
            taken |= {(path, name), (whole, "")}
            aliases[alias] = whole
    for node in ast.walk(module.tree):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in aliases:
            taken.add((aliases[ast.unparse(node.value)], node.attr))
    return taken


def _imported(node: ast.AST, file: str) -> Iterator[tuple[str, str, str]]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield _path(alias.name, 0, file), "", alias.asname or alias.name
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield _path(node.module or "", node.level, file), alias.name, alias.asname or alias.name


def _path(dotted: str, level: int, file: str) -> str:
    """A project's package may lie in a folder such as src, which is then part of the path."""
    folders, parts = PurePosixPath(file).parts[:-1], [part for part in dotted.split(".") if part]
    if level:
        return "/".join([*folders[: len(folders) - level + 1], *parts])
    return "/".join([*(folders[: folders.index(parts[0])] if parts[0] in folders else ()), *parts])
