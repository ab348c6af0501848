"""What a proven change becomes for others: a patch for the release, and lines that a user can paste."""

import ast
import difflib
import io
from collections.abc import Sequence

from kit.features.causes.profiling.sources import bare
from kit.features.causes.reverts.edits import Editor
from kit.features.causes.reverts.hunks import Hunk, with_hunks
from kit.features.causes.reverts.modules import Module, is_same, span

MAX_PASTED_LINES = 40


def patch(editor: Editor, hunks: Sequence[Hunk]) -> str:
    """Return a diff that `patch -p1` applies in the folder that holds the package, or at a project's root."""
    lines: list[str] = []
    for file, text in sorted(with_hunks(editor, hunks).items()):
        new = editor.current(file)
        source = f"a/{file}" if editor.new(file) else "/dev/null"
        lines += difflib.unified_diff(new.lines, io.StringIO(text, newline="").readlines(), source, f"b/{file}")
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def touched(editor: Editor, hunks: Sequence[Hunk]) -> list[tuple[str, str]]:
    """Return the file and the name of each definition that the hunks change, or the file alone if they change none."""
    definitions = []
    for file, text in with_hunks(editor, hunks).items():
        new, fixed = editor.current(file), Module(text, file)
        for name, node in new.definitions.items():
            if name not in fixed.definitions or not is_same(node, fixed.definitions[name]):
                definitions.append((file, name))
    return definitions or [(file, file) for file in dict.fromkeys(hunk.file for hunk in hunks)]


def workaround(editor: Editor, hunks: Sequence[Hunk], package: str, version: str) -> str:
    """Return lines that swap the code of one function at run time, or nothing where that is not just the patch."""
    [(file, name), *others] = touched(editor, hunks)
    new = editor.new(file)
    node = new.definitions.get(name) if new else None
    has_namesake = new is not None and f"{name.partition(' (')[0]} (2)" in new.definitions
    if others or has_namesake or not isinstance(node, ast.FunctionDef) or node.decorator_list:
        return ""
    first, last = span(node)
    fixed = Module(with_hunks(editor, hunks)[file], file).definitions.get(name)
    is_inside = all(hunk.file == file and first <= hunk.start and hunk.stop <= last for hunk in hunks)
    if not is_inside or not isinstance(fixed, ast.FunctionDef):
        return ""
    function = bare(fixed)
    used = {getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(function)}
    # These mean something else outside their class.
    needs_class = any(n in ("super", "__class__") or (n.startswith("__") and not n.endswith("__")) for n in used)
    if needs_class or "super" in ast.unparse(node) or ast.dump(function.args) != ast.dump(bare(node).args):
        return ""
    # Only the code is swapped. The function keeps its defaults and its module's globals.
    function.name, function.args.defaults = "_restored", []
    function.args.kw_defaults = [None] * len(function.args.kwonlyargs)
    module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    lines = [
        "import importlib.metadata",
        "",
        ast.unparse(function),
        "",
        f"if importlib.metadata.version({package!r}) == {version!r}:",
        f"    importlib.import_module({module!r}).{name}.__code__ = _restored.__code__",
    ]
    text = "\n".join(lines) + "\n"
    return text if text.count("\n") <= MAX_PASTED_LINES else ""
