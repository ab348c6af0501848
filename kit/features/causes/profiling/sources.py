"""The functions in one side's installed source, with comments, docstrings and annotations removed."""

import ast
import copy
import functools
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kit.envs.prepared import Prepared
from kit.envs.source_paths import split_source_path

Definition = ast.FunctionDef | ast.AsyncFunctionDef


class _Bare(ast.NodeTransformer):
    def visit_arg(self, node: ast.arg) -> ast.arg:
        node.annotation = None
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        return node.value and ast.copy_location(ast.Assign([node.target], self.visit(node.value)), node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_FunctionDef(self, node: Definition) -> Definition:
        self.generic_visit(node)
        node.returns = None
        # Some libraries attach their documentation with a decorator.
        node.decorator_list = [d for d in node.decorator_list if not _documents(d)]
        node.body = node.body or [ast.copy_location(ast.Pass(), node)]
        return node

    visit_AsyncFunctionDef = visit_FunctionDef


def bare(node: Any, is_own: bool = False) -> Any:
    """Return the code without its docstrings and annotations. With `is_own`, the node itself may be changed."""
    return _Bare().visit(node if is_own else copy.deepcopy(node))


def _documents(decorator: ast.expr) -> bool:
    name = ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)
    return bool(re.search(r"docstring|(^|[._])docs?($|_)|^Appender$|^Substitution$", name))


@dataclass(eq=False)
class Function:
    file: str
    name: str
    node: Definition | None = None
    # Assignments at module and class level, by name.
    constants: dict[str, ast.stmt] = field(default_factory=dict)
    # The folder that `file` lies in.
    root: Path = Path()

    @property
    def key(self) -> tuple[str, str]:
        return self.file, self.name

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def scope(self) -> str:
        return self.name.removesuffix(self.short_name)

    @functools.cached_property
    def bare(self) -> Definition | None:
        return self.node and bare(self.node)

    @functools.cached_property
    def _parts(self) -> list[ast.stmt]:
        """Its code comes after the constants that it reads: changing one changes what it does."""
        if self.bare is None:
            return []
        read = {getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(self.bare)}
        return [*(bare(self.constants[name]) for name in sorted(read & self.constants.keys())), self.bare]

    @functools.cached_property
    def lines(self) -> list[str]:
        return "\n".join(map(ast.unparse, self._parts)).splitlines()

    @functools.cached_property
    def numbers(self) -> list[int | None]:
        """For each of `lines` that begins a statement, the line of the file where that one begins."""
        trees = ast.parse("\n".join(self.lines)), ast.Module(self._parts, [])
        shown, real = ([node.lineno for node in ast.walk(tree) if isinstance(node, ast.stmt)] for tree in trees)
        known = dict(zip(shown, real, strict=True)) if len(shown) == len(real) else {}
        return [known.get(number) for number in range(1, len(self.lines) + 1)]

    def statements_at(self, line: int) -> list[str]:
        """Return the first line of each statement around that line, innermost last, as it stands in `lines`."""
        around = [
            node
            for node in (ast.walk(self.bare) if self.bare else ())
            if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
        ]
        return [ast.unparse(node).partition("\n")[0] for node in around[1:]]


def project_root(side: Prepared, *others: Prepared) -> Path | None:
    """Return the side's copy of its repository, if the other sides have one too. Files are then named from there."""
    return side.project.root if side.project and all(other.project for other in others) else None


class SourceFiles:
    def __init__(self, roots: Iterable[str], project: Path | None = None) -> None:
        self.project = project
        self.roots = dict.fromkeys([*filter(None, [project]), *map(Path, roots)])
        self._files: dict[Path, list[Function]] = {}
        self._found: dict[tuple[str, str, int], Function] = {}

    def at(self, path: str, name: str, first_line: int) -> Function:
        """Return the function that a frame belongs to. Lambdas and comprehensions belong to the one around them."""
        key = path, name, first_line
        if key not in self._found:
            root, file = split_source_path(path, self.project)
            self.roots.setdefault(root)
            around = [f for f in self._functions(root, file) if f.node and _span_has(f.node, first_line)]
            self._found[key] = around[-1] if around else Function(file, name)
        return self._found[key]

    def named(self, file: str, name: str) -> list[Function]:
        """A property's getter and setter, or an overload, share one name."""
        root = next((root for root in self.roots if (root / file).is_file()), None)
        return [function for function in self._functions(root, file) if function.name == name] if root else []

    def _functions(self, root: Path, file: str) -> list[Function]:
        if root / file not in self._files:
            try:
                with warnings.catch_warnings(action="ignore"):
                    tree = ast.parse((root / file).read_bytes())
            except (OSError, SyntaxError, ValueError):
                tree = ast.Module([], [])
            self._files[root / file] = list(_definitions(tree, root, file, "", {}))
        return self._files[root / file]


def _span_has(node: Definition, line: int) -> bool:
    return min(part.lineno for part in (node, *node.decorator_list)) <= line <= (node.end_lineno or 0)


def _definitions(
    scope: ast.AST, root: Path, file: str, prefix: str, constants: dict[str, ast.stmt]
) -> Iterator[Function]:
    if isinstance(scope, ast.Module | ast.ClassDef):
        constants = constants | {name: node for node in scope.body if (name := _constant_name(node))}
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, Definition):
            yield Function(file, prefix + node.name, node, constants, root)
        if isinstance(node, Definition | ast.ClassDef):
            yield from _definitions(node, root, file, f"{prefix}{node.name}.", constants)
        elif not isinstance(node, ast.expr):
            yield from _definitions(node, root, file, prefix, constants)


def _constant_name(node: ast.stmt) -> str | None:
    if not isinstance(node, ast.Assign | ast.AnnAssign) or node.value is None:
        return None
    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
    is_short = (node.end_lineno or 0) - node.lineno < 5 and not re.search(r"\bdoc\w*=", ast.unparse(node.value))
    name = target.id if isinstance(target, ast.Name) and is_short else ""
    return name if name and not name.startswith("__") and "doc" not in name.lower() else None
