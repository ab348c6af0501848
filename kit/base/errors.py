"""The ways in which the kit refuses or fails, and the exit status of each."""

import difflib
from collections.abc import Iterable


class KitError(Exception):
    """A failure whose message is written for the user."""

    exit_status = 3

    def _render_traceback_(self) -> list[str]:
        # IPython's hook: in a notebook the message matters, and the kit's own frames do not.
        return [f"{type(self).__name__}: {self}"]


class InputError(KitError, ValueError):
    """What the user gave is wrong."""

    exit_status = 2


class RunError(KitError):
    """The input is fine, but something could not be run."""


class RegressionError(KitError):
    """The run had an outcome that `check` or `fail_on` names."""

    exit_status = 1


def suggest(given: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or lists them all."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(given, names, n=1):
        return f"Did you mean {nearest[0]}?"
    return f"The choices are {', '.join(names)}." if names else "There are none to choose from."
