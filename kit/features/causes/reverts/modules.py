"""A source file as a revert sees it: its definitions, and the statements that bind its names."""

import ast
import io
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator

from kit.features.causes.profiling.sources import Definition, bare


class Module:
    """A source file, with its definitions by dotted name. A second of one name, such as a setter, is `name (2)`.

    A file that is not Python, such as a config file, has none.
    """

    def __init__(self, text: str, file: str) -> None:
        self.text = text
        self.lines = io.StringIO(text, newline="").readlines()
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(text if is_python(file) else "")
        self.definitions: dict[str, ast.stmt] = {}
        seen = Counter[str]()
        for name, node in _definitions(self.tree, ""):
            seen[name] += 1
            self.definitions[f"{name} ({seen[name]})" if seen[name] > 1 else name] = node
        # A name may be bound more than once, as when an import is then wrapped.
        self.bindings: dict[str, list[ast.stmt]] = {}
        for name, node in _bindings(self.tree.body):
            self.bindings.setdefault(name, []).append(node)

    def source_of(self, node: ast.stmt, indent: str = "") -> str:
        first, last = span(node)
        text = "".join(self.lines[first - 1 : last]).rstrip("\r\n") + "\n"
        return text if self.indent_of(node) == indent else textwrap.indent(textwrap.dedent(text), indent)

    def indent_of(self, node: ast.stmt) -> str:
        return self.lines[node.lineno - 1][: node.col_offset]


def is_python(file: str) -> bool:
    return file.endswith(".py")


def span(node: ast.stmt) -> tuple[int, int]:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))), node.end_lineno or 0


def _definitions(scope: ast.AST, prefix: str) -> Iterator[tuple[str, ast.stmt]]:
    for node in ast.iter_child_nodes(scope):
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                if not any("overload" in ast.unparse(decorator) for decorator in node.decorator_list):
                    yield prefix + name, node
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr()):
                if not name.startswith("__") and "doc" not in name.lower():
                    yield prefix + name, node
            case ast.ClassDef(name=name):
                yield from _definitions(node, f"{prefix}{name}.")
            case ast.If() | ast.Try() | ast.With() | ast.ExceptHandler():
                yield from _definitions(node, prefix)


def _bindings(block: Iterable[ast.AST]) -> Iterator[tuple[str, ast.stmt]]:
    """Yield each global name with a statement that binds it and, of an import, nothing else."""
    for node in block:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                alone = (
                    ast.Import([alias])
                    if isinstance(node, ast.Import)
                    else ast.ImportFrom(node.module, [alias], node.level)
                )
                yield (alias.asname or alias.name).partition(".")[0], alone
        elif isinstance(node, Definition | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            yield from (
                (n.id, node) for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
            )
        elif isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test):
            yield from _bindings(node.orelse)
        elif isinstance(node, ast.If | ast.Try | ast.With | ast.ExceptHandler):
            yield from _bindings(ast.iter_child_nodes(node))


def is_constant(node: ast.stmt) -> bool:
    return not isinstance(node, Definition) and not re.search(r"\bdoc\w*=", ast.unparse(node))


def is_same(old: ast.AST, new: ast.AST) -> bool:
    return ast.dump(old) == ast.dump(new) or ast.unparse(bare(old)) == ast.unparse(bare(new))
