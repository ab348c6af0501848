"""Put old definitions back into a release's source, with whatever they need from the old one."""

import ast
import builtins
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from kit.features.causes.profiling.sources import Definition, bare
from kit.features.causes.reverts import imports
from kit.features.causes.reverts.modules import Module, is_constant, is_python, is_same, span

WHOLE_FILE = "<module>"
# The whole of the good side's file, followed by what only the bad side's defines, since other files may import that.
OLD_FILE = "<old file>"


class Edit(NamedTuple):
    """A function, a constant or a whole file of the bad side, and where the good side has it."""

    file: str
    name: str
    old_file: str
    old_name: str

    @property
    def label(self) -> str:
        return self.file if self.name in (WHOLE_FILE, OLD_FILE) else self.name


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
            whole = next((_with_additions(old, new, edit) for edit, old in pairs if edit.name == OLD_FILE), whole)
            files[file] = _undone(new, pairs) if whole is None else whole
        return self._with_imports(files)

    def current(self, file: str) -> Module:
        """Return a file of the bad side, which is empty if only a revert would create it."""
        return self.new(file) or Module("", file)

    def _with_imports(self, files: dict[str, str]) -> dict[str, str]:
        """Add the modules, and the names in other modules, that the old code imports and the bad side lacks."""
        waiting = list(filter(is_python, files))
        while waiting:
            file = waiting.pop()
            taken = imports.taken_by(Module(files[file], file), file) - imports.taken_by(self.current(file), file)
            for path, name in sorted(taken):
                for target, text in self._lost(path, name, files):
                    files[target] = text
                    waiting.append(target)
        return files

    def _lost(self, path: str, name: str, files: dict[str, str]) -> Iterator[tuple[str, str]]:
        """Yield each file that has to change for this import to work, with its new text."""
        forms = [f"{path}.py", f"{path}/__init__.py"]
        old_file = next((file for file in forms if self.old(file)), None)
        # Another package is the same on both sides, or is swapped whole.
        if old_file is None or not any(file.startswith(path.partition("/")[0] + "/") for file in files):
            return
        file = next((file for file in forms if file in files or self.new(file)), None)
        if file is None:
            packages = (f"{folder}/__init__.py" for folder in PurePosixPath(path).parents)
            for lost in (old_file, *packages):
                if (old := self.old(lost)) and not (self.new(lost) or lost in files):
                    yield lost, old.text
        elif (old := self.old(old_file)) and name in old.bindings:
            new = Module(files[file], file) if file in files else self.current(file)
            if name not in new.bindings:
                yield file, _with_names(new, [name], old, Edit(file, name, old_file, name))


def _text(sites: Iterable[Path], file: str) -> bytes | None:
    return next(((site / file).read_bytes() for site in sites if (site / file).is_file()), None)


def _module(sites: Iterable[Path], file: str) -> Module | None:
    try:
        return None if (text := _text(sites, file)) is None or b"\0" in text else Module(text.decode(), file)
    except (SyntaxError, ValueError):
        return None


def _with_additions(old: Module, new: Module, edit: Edit) -> str:
    added = [node.name for node in new.tree.body if isinstance(node, Definition | ast.ClassDef)]
    return _with_names(old, added, new, edit)


def _with_names(target: Module, names: list[str], donor: Module, edit: Edit) -> str:
    """Return the target's text, followed by the donor's definitions of those names that it lacks, and their needs."""
    wanted = ast.Expr(ast.Tuple([ast.Name(name) for name in names]))
    needs = _needs(wanted, edit, donor, target, set())
    return "\n\n".join([target.text.rstrip("\n") + "\n", *(_source(statement, donor) for statement in needs)])


def _undone(new: Module, edits: list[tuple[Edit, Module]]) -> str:
    lines, brought = [*new.lines, ""], set[str]()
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
            for place, source in _lost_attributes(was, edit, old, new, brought | {one.name for one, _ in edits}):
                before[place] = before.get(place, "") + source * (source not in before.get(place, ""))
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
        elif owners[0] and isinstance(part, ast.Attribute) and getattr(part.value, "id", "") in ("self", "cls"):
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


def _lost_attributes(
    node: ast.stmt, edit: Edit, old: Module, new: Module, undone: set[str]
) -> Iterator[tuple[int, str]]:
    """Yield the statements that set the attributes which old code reads and no new code sets, each with its line."""
    old_class, new_class = (name.rpartition(".")[0] for name in (edit.old_name, edit.name))
    known = _attributes(new.tree, ast.Store) | {name.rpartition(".")[2] for name in new.definitions}
    lost = _attributes(node, ast.Load) - known
    for name, method in old.definitions.items() if lost else ():
        own = new_class + name.removeprefix(old_class)
        target = new.definitions.get(own) if name.rpartition(".")[0] == old_class and own not in undone else None
        if isinstance(method, ast.FunctionDef) and isinstance(target, ast.FunctionDef):
            last = target.body[-1]
            place = span(last)[0] if isinstance(last, ast.Return) else span(last)[1] + 1
            for statement in method.body:
                if lost & _attributes(statement, ast.Store):
                    yield place, old.source_of(statement, new.indent_of(last))


def _attributes(scope: ast.AST, use: type[ast.expr_context]) -> set[str]:
    attributes = (node for node in ast.walk(scope) if isinstance(node, ast.Attribute) and isinstance(node.ctx, use))
    return {node.attr for node in attributes if getattr(node.value, "id", "") == "self"}


def _source(statement: ast.stmt, old: Module) -> str:
    is_import = isinstance(statement, ast.Import | ast.ImportFrom)
    return ast.unparse(statement) + "\n" if is_import else old.source_of(statement)


def _placed(needed: ast.stmt, user: ast.stmt, old: Module, new: Module) -> tuple[int, str]:
    """Return the line to put it before, and its text."""
    top = next(node for node in new.tree.body if (node.end_lineno or 0) >= user.lineno)
    if isinstance(needed, ast.Import | ast.ImportFrom):
        imports = [n for n in new.tree.body if isinstance(n, ast.Import | ast.ImportFrom) and n.lineno < top.lineno]
        return (imports[-1].end_lineno or 0) + 1 if imports else span(top)[0], ast.unparse(needed) + "\n"
    if any(needed in nodes for nodes in old.bindings.values()):
        return span(top)[0], old.source_of(needed) + "\n\n"
    return span(user)[0], old.source_of(needed, new.indent_of(user)) + "\n"
