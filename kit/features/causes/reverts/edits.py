"""Put old definitions back into a release's source, with whatever they need from the old one."""

import ast
import builtins
import functools
import io
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kit.features.causes.profiling.sources import Definition, bare

WHOLE_FILE = "<module>"


class Edit(NamedTuple):
    """A function, a constant or a whole file of the bad side, and where the good side has it."""

    file: str
    name: str
    old_file: str
    old_name: str

    @property
    def label(self) -> str:
        return self.file if self.name == WHOLE_FILE else self.name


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


class Editor:
    """Knows the files that both sides have installed."""

    def __init__(self, old_sites: Sequence[Path], new_sites: Sequence[Path]) -> None:
        self.old = functools.cache(functools.partial(_module, tuple(old_sites)))
        self.new = functools.cache(functools.partial(_module, tuple(new_sites)))
        self.sites = old_sites, new_sites
        self.of_file = functools.cache(self._of_file)

    def differs(self, file: str, old_file: str) -> bool:
        old, new = _text(self.sites[0], old_file), _text(self.sites[1], file)
        return old != new and bool(self.old(old_file) and self.new(file))

    def of_function(self, file: str, name: str, old_file: str, old_name: str) -> list[Edit]:
        """Return what undoes a function's change: the function itself, and the constants that it reads."""
        if not self.differs(file, old_file):
            return []
        old, new = self.old(old_file), self.new(file)
        assert old and new
        # A nested function goes with the one around it.
        while name not in new.definitions and "." in name:
            name, old_name = name.rpartition(".")[0], old_name.rpartition(".")[0]
        if name not in new.definitions or old_name not in old.definitions:
            return [Edit(file, WHOLE_FILE, old_file, WHOLE_FILE)] if name == WHOLE_FILE else []
        read = {
            getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(bare(new.definitions[name]))
        }
        endings = [key.removeprefix(name) for key in new.definitions if key.partition(" (")[0] == name]
        namesakes = [Edit(file, name + end, old_file, old_name + end) for end in endings]
        namesakes = [edit for edit in namesakes if edit.old_name in old.definitions]
        own = [edit for edit in namesakes if not is_same(old.definitions[edit.old_name], new.definitions[edit.name])]
        constants = [edit for edit in self.of_file(file, old_file) if edit.name.rpartition(".")[2] in read]
        return own + [edit for edit in constants if is_constant(new.definitions[edit.name])]

    def _of_file(self, file: str, old_file: str) -> list[Edit]:
        """Return an edit for each definition that has changed, and for each that a class has gained over its base."""
        old, new = (self.old(old_file), self.new(file)) if self.differs(file, old_file) else (None, None)
        if not (old and new):
            return []
        classes = {name.rpartition(".")[0] for name in old.definitions} - {""}

        def has_changed(name: str, node: ast.stmt) -> bool:
            if name in old.definitions:
                return not is_same(old.definitions[name], node)
            short = re.escape(name.rpartition(".")[2])
            return name.rpartition(".")[0] in classes and len(re.findall(rf"\b{short}\b", new.text)) == 1

        return [Edit(file, name, old_file, name) for name, node in new.definitions.items() if has_changed(name, node)]

    def undone(self, edits: Sequence[Edit]) -> dict[str, str]:
        """Return the new text of each file."""
        files = {}
        for file in dict.fromkeys(edit.file for edit in edits):
            new, own = self.new(file), [edit for edit in edits if edit.file == file]
            assert new
            pairs = [(edit, old) for edit in own if (old := self.old(edit.old_file))]
            whole = next((old.text for edit, old in pairs if edit.name == WHOLE_FILE), None)
            files[file] = _undone(new, pairs) if whole is None else whole
        return files


def _text(sites: Iterable[Path], file: str) -> bytes | None:
    return next(((site / file).read_bytes() for site in sites if (site / file).is_file()), None)


def _module(sites: Iterable[Path], file: str) -> Module | None:
    try:
        return None if (text := _text(sites, file)) is None or b"\0" in text else Module(text.decode(), file)
    except (SyntaxError, ValueError):
        return None


def _undone(new: Module, edits: list[tuple[Edit, Module]]) -> str:
    lines, brought = list(new.lines), set[str]()
    before: dict[int, str] = {}
    for edit, old in sorted(edits, key=lambda entry: new.definitions[entry[0].name].lineno):
        node, was = new.definitions[edit.name], old.definitions.get(edit.old_name)
        (first, last), indent = span(node), new.indent_of(node)
        text = f"{indent}pass\n"
        if was is not None:
            names = (name.rpartition(".")[2] for name in (edit.old_name, edit.name))
            text = old.source_of(was, indent).replace(f"def {next(names)}(", f"def {next(names)}(", 1)
            for needed in _needs(was, edit, old, new, brought):
                place, source = _placed(needed, node, old, new)
                before[place] = before.get(place, "") + source
        lines[first - 1 : last] = [text, *[""] * (last - first)]
    return "".join(before.get(number, "") + line for number, line in enumerate(lines, 1))


def _needs(node: ast.stmt, edit: Edit, old: Module, new: Module, brought: set[str]) -> Iterator[ast.stmt]:
    """Yield the imports, globals and methods that old code uses and the new file lacks, each after its own needs."""
    owners = [name.rpartition(".")[0] for name in (edit.old_name, edit.name)]
    for part in ast.walk(node):
        name = ""
        statements: list[ast.stmt] = []
        if isinstance(part, ast.Name) and part.id not in new.bindings and not hasattr(builtins, part.id):
            name, statements = part.id, old.bindings.get(part.id, [])
        elif isinstance(part, ast.Attribute) and getattr(part.value, "id", "") in ("self", "cls"):
            name = f"{owners[1]}.{part.attr}"
            statements = [] if name in new.definitions else _lost_method(f"{owners[0]}.{part.attr}", old, new)
        if statements and name not in brought:
            brought.add(name)
            for statement in statements:
                yield from _needs(statement, edit, old, new, brought)
                yield statement


def _lost_method(name: str, old: Module, new: Module) -> list[ast.stmt]:
    """It was the class's own or, if the new file has none of that name at all, perhaps a base's."""
    if name in old.definitions:
        return [old.definitions[name]]
    ending = "." + name.rpartition(".")[2]
    is_lost = not any(key.endswith(ending) for key in new.definitions)
    return [node for key, node in old.definitions.items() if key.endswith(ending) and is_lost][:1]


def _placed(needed: ast.stmt, user: ast.stmt, old: Module, new: Module) -> tuple[int, str]:
    """Return the line to put it before, and its text."""
    top = next(node for node in new.tree.body if (node.end_lineno or 0) >= user.lineno)
    if isinstance(needed, ast.Import | ast.ImportFrom):
        imports = [n for n in new.tree.body if isinstance(n, ast.Import | ast.ImportFrom) and n.lineno < top.lineno]
        return (imports[-1].end_lineno or 0) + 1 if imports else span(top)[0], ast.unparse(needed) + "\n"
    if any(needed in nodes for nodes in old.bindings.values()):
        return span(top)[0], old.source_of(needed) + "\n\n"
    return span(user)[0], old.source_of(needed, new.indent_of(user)) + "\n"
