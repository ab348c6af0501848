"""Run a workload's set-up, in any of its forms, and hand over the function to time."""

from __future__ import annotations

import ast
import linecache
import sys
import types
from typing import Any, Callable, NoReturn

from . import seeding, suites
from .commands.command import Command
from .marking import find_lines, rebound_names, statement_at
from .messages import Outline, Program, misuse
from .placeholders import with_values
from .script import Script
from .steps import hooks

Work = Callable[[], Any]
Serve = Callable[[Work], NoReturn]


def prepare(program: Program) -> None:
    """Look like `python FILE ARGUMENTS`, and run the leading imports."""
    sys.argv = [program.path, *program.arguments]
    sys.path[:0] = program.folders
    lines = program.source.splitlines(keepends=True)
    linecache.cache[program.path] = (len(program.source), None, lines, program.path)
    names = {"__file__": program.path, "__name__": "_kit_imports"}
    if program.project and not (program.step or program.command):
        hooks.replace_clocks()
    for line, statement in program.imports:
        code = compile("\n" * (line - 1) + statement, program.path, "exec", dont_inherit=True)
        exec(code, names)
    if program.form == "suite":
        suites.prepare(program)


def run(program: Program, params: dict[str, Any], serve: Serve) -> NoReturn:
    """Call `serve` from inside the workload, so that the `with` blocks around timed lines stay open."""
    form = program.form
    if form == "suite":
        suites.run(program, params, serve)
    if program.command:
        serve(Command(program, params))
    if form != "setup":
        sys.argv[1:] = [with_values(word, params, str) for word in sys.argv[1:]]
    module = types.ModuleType("__main__" if form in ("lines", "script", "regions") else program.module)
    module.__file__ = program.path
    sys.modules[module.__name__] = module
    tree = ast.parse(program.source, program.path)
    seeding.begin(program.device)
    if program.outline is not None:
        serve(Script(tree, program.path, Outline(*program.outline), module, program))
    if form == "lines":
        _run_to_lines(tree, program, module, serve)
    exec(_compile(tree, program), module.__dict__)
    if form == "work":
        if not callable(module.work):
            kind = type(module.work).__name__
            raise misuse(f"work is a {kind}, not the function to time", "Rename it, or name the lines to time.")
        serve(module.work)
    work = getattr(module, program.function)(**params)
    if work is None and callable(getattr(module, "work", None)):
        work = module.work
    if not callable(work):
        raise TypeError(f"{program.function}() returned {type(work).__name__}, not the function to time")
    serve(work)


def _compile(tree: ast.Module, program: Program) -> types.CodeType:
    return compile(tree, program.path, "exec", dont_inherit=True)


def _run_to_lines(tree: ast.Module, program: Program, module: types.ModuleType, serve: Serve) -> NoReturn:
    assert program.lines is not None
    place = find_lines(tree, *program.lines)
    assert place is not None
    block, start, stop = place
    timed = block[start:stop]
    hook = statement_at("__kit_serve__(globals(), locals())", timed[0])
    # The timed lines stay behind the hook, unreached, so that a closure still captures what they name.
    block.insert(start, hook)
    whole = _compile(tree, program)
    changed = rebound_names(timed)
    last = timed[-1]
    if isinstance(last, (ast.Expr, ast.Return)) and last.value is not None:
        last = timed[-1] = ast.copy_location(ast.Assign(targets=[], value=last.value), last)
    if isinstance(last, ast.Assign):
        last.targets.insert(0, ast.Name("__kit_output__", ast.Store()))
    code = _compile(ast.fix_missing_locations(ast.Module(timed, [])), program)

    def serve_lines(outer: dict[str, Any], inner: dict[str, Any]) -> NoReturn:
        names = outer if inner is outer else {**outer, **inner}
        inputs = {name: names[name] for name in changed if name in names}

        def work() -> Any:
            names.update(inputs)
            exec(code, names)
            return names.pop("__kit_output__", None)

        serve(work)

    module.__dict__["__kit_serve__"] = serve_lines
    exec(whole, module.__dict__)
    raise RuntimeError("the script ended without reaching lines {}-{}".format(*program.lines))
