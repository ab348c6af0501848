"""Check and convert the arguments of a workload's `setup`, without running it."""

import ast
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from kit.base.errors import InputError, suggest
from kit.inputs.conversion import convert
from kit.inputs.declarations import Parameter, parameter_of
from kit.model.frontend import format_option
from kit.model.workload import Workload
from kit.worker.placeholders import placeholders


def _signature(function: ast.FunctionDef) -> dict[str, tuple[ast.expr | None, ast.expr | None]]:
    given = function.args
    defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    names = [*given.args, *given.kwonlyargs]
    return {arg.arg: (arg.annotation, default) for arg, default in zip(names, defaults, strict=True)}


def takes(workload: Workload, name: str) -> bool:
    function = workload.definition()
    return function is not None and name in _signature(function)


class Arguments:
    """What `setup` accepts."""

    def __init__(self, workload: Workload) -> None:
        self.name = workload.path if workload.form == "suite" else "The command" if workload.command else workload.name
        self.function = workload.definition()
        signature = _signature(self.function) if self.function else {}
        # The kit supplies `device` itself.
        self.required = {name for name, (_, default) in signature.items() if default is None} - {"device"}
        self.placeholders = placeholders([workload.command, *workload.arguments]) if not self.function else set()
        self.declared = {name: parameter_of(annotation, default) for name, (annotation, default) in signature.items()}

    def convert(self, params: dict[str, Any]) -> dict[str, Any]:
        """Convert text by annotation or default, and refuse what could not reach another interpreter."""
        converted = {}
        for name, value in params.items():
            if name in self.placeholders:
                converted[name] = value if isinstance(value, int | float) else str(value)
                continue
            if self.function is None:
                raise InputError(
                    f"{self.name} has no setup() to take the parameter {name}, and no {{{name}}} in its arguments."
                )
            if name not in self.declared and not self.function.args.kwarg:
                raise InputError(f"{self.function.name}() has no argument {name}. {suggest(name, self.declared)}")
            parameter = self.declared.get(name, Parameter())
            try:
                typed = isinstance(value, str) and parameter.kind is not None
                converted[name] = convert(name, value, parameter) if typed else to_jsonable_python(value)
            except PydanticSerializationError:
                raise InputError(
                    f"{name} is a {type(value).__name__}. A parameter must be text, a number, a list or a dict."
                ) from None
        return converted

    def check_complete(self, params: dict[str, Any]) -> None:
        if missing := self.required - params.keys():
            name = min(missing)
            raise InputError(
                f"{self.name} needs a value for {name}. Give one with {format_option('params', {name: 'VALUE'})}."
            )
