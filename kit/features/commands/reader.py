"""Read `--command` as a workload."""

import importlib.metadata
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kit.base.errors import InputError
from kit.engine.workers.folders import chosen_folder
from kit.envs.needs import is_from_folder
from kit.inputs import workloads
from kit.inputs.command_lines import named_files
from kit.model.frontend import format_option
from kit.model.settings import AUTO_LINES, WHOLE_SCRIPT, Settings
from kit.model.workload import Workload
from kit.pipeline.features import Reader
from kit.worker.messages import Outline

# What repro.py runs. The kit's own workers run the command themselves.
_SCRIPT = """import shlex, subprocess, sys

subprocess.run(" ".join([{command!r}, *map(shlex.quote, sys.argv[1:])]), shell=True, check=True)
"""


class CommandReader(Reader):
    def workload(self, source: Any, settings: Settings, arguments: Sequence[str]) -> Workload | None:
        if settings.command is None:
            return None
        words = _checked_words(settings)
        workload = Workload(
            form="regions" if settings.figures[0] == "time" and settings.lines != WHOLE_SCRIPT else "script",
            name="command.py",
            source=_SCRIPT.format(command=settings.command),
            command=settings.command,
            arguments=tuple(arguments),
            requirements=_package_of(words),
            outline=Outline(most_marks=0, finds_steps=True),
        )
        # What its Python files import tells which packages the sides need.
        for file in named_files([*words, *arguments], chosen_folder(settings) or Path.cwd()):
            if file.suffix == ".py" and file.stem.isidentifier():
                top = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
                module = ".".join(file.relative_to(top).with_suffix("").parts)
                if all(map(str.isidentifier, module.split("."))):
                    workload = workloads.with_imports(workload, top, f"import {module}")
        return workload


def _checked_words(settings: Settings) -> list[str]:
    option = format_option("command")
    try:
        words = shlex.split(settings.command)
    except ValueError as error:
        raise InputError(f"{option} cannot be read as a command line: {str(error).lower()}.") from None
    if not words:
        raise InputError(f"{option} is empty. Give a command line, such as 'python train.py'.")
    if settings.lines not in (None, AUTO_LINES, WHOLE_SCRIPT):
        raise InputError(f"A command has no lines to time. Name a function with {format_option('step')}.")
    if settings.replace:
        raise InputError(f"{format_option('replace')} applies to a script's text. Change the command itself.")
    if settings.ranks > 1:
        raise InputError(f"A command starts its own ranks, as with torchrun. Leave out {format_option('ranks')}.")
    return words


def _package_of(words: list[str]) -> tuple[str, ...]:
    """Return the host's package that the command's program belongs to, such as torch for torchrun."""
    program = next((word for word in words if "=" not in word), "")
    entries = importlib.metadata.entry_points(group="console_scripts", name=program)
    return tuple(entry.dist.name for entry in entries if entry.dist and not is_from_folder(entry.dist.name))[:1]
