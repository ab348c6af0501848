"""The frontend that a user drives the kit through, and how an option is written there."""

import contextlib
import json
import shlex
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

from kit.model.options import as_typed, flag_of


@dataclass(frozen=True)
class Frontend:
    kind: Literal["command", "python", "notebook", "params file"] = "command"
    # The flags or notebook parameters that it has. None is all of them.
    has: tuple[str, ...] | None = None

    def format_option(self, name: str, value: Any = None) -> str:
        """Name an option, with a value if one is given. One that this frontend lacks is reached through Python."""
        keyword = f"`{name}`" if value is None else f"`{name}={value!r}`"
        if self.kind == "python":
            return keyword
        if self.has is not None and name not in self.has:
            return f"{keyword} in {'a Python call' if self.kind == 'command' else 'the notebook’s kit.plan'}"
        if self.kind == "notebook":
            return f"the parameter {keyword}"
        if self.kind == "params file" and name != "out":
            return f"{keyword if value is None else f'`{name}: {json.dumps(value)}`'} in the params file"
        return flag_of(name) if value is None else shlex.join(flags({name: value}))


def flags(options: Mapping[str, Any]) -> list[str]:
    """Return the words that give these options on the command line."""
    words = []
    for name, value in options.items():
        if name == "params":
            words += [word for key, item in value.items() for word in ("-p", key, str(item))]
        elif name == "sweep" and value:
            words += [word for key, items in value.items() for word in ("--sweep", key, *map(str, items))]
        elif isinstance(value, bool):
            words.append(flag_of(name))
        elif value is not None:
            for item in value if isinstance(value, list | tuple) else [value]:
                words += [flag_of(name), str(as_typed(name, item))]
    return words


_current: ContextVar[Frontend | None] = ContextVar("frontend", default=None)


def current() -> Frontend:
    return _current.get() or Frontend("python")


def format_option(name: str, value: Any = None) -> str:
    return current().format_option(name, value)


@contextlib.contextmanager
def using(frontend: Frontend) -> Iterator[None]:
    token = _current.set(frontend)
    try:
        yield
    finally:
        _current.reset(token)
