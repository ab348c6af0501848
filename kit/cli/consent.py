"""Show a stranger's code, and ask before running it."""

import contextlib
import sys

from kit.base.errors import InputError
from kit.model.frontend import format_option
from kit.report.watchers import is_unattended


def can_ask() -> bool:
    return not is_unattended() or (sys.stdin is not None and sys.stdin.isatty())


def show(reading: object) -> None:
    print(reading, end="\n\n", file=sys.stdout if can_ask() else sys.stderr, flush=True)


def ask(warning: str) -> None:
    """Return only if the user agrees."""
    if not can_ask():
        raise InputError(f"Nothing was installed or run. {warning} To agree, add {format_option('yes', True)}.")
    with contextlib.suppress(EOFError):
        if input(f"{warning} Go on? [y/N] ").strip().lower() in ("y", "yes"):
            return
    raise InputError("Nothing was installed or run.")
