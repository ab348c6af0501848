"""One of the things that a comparison sets against each other."""

import os
import shlex
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from kit.base.errors import InputError


class Side(BaseModel):
    """One thing to measure: its words as on the command line, a label, and its own arguments of `setup`."""

    model_config = ConfigDict(frozen=True)

    spec: str
    label: str = ""
    params: dict[str, Any] = {}
    # For a mix: only these packages are taken from this side, and all else from the baseline.
    only: tuple[str, ...] = Field(default=(), exclude=True)

    def __init__(self, spec: str | os.PathLike[str], label: str = "", params: dict[str, Any] | None = None) -> None:
        if not isinstance(spec, str | os.PathLike):
            raise InputError(f"A side is text such as 'numpy==2.3.0', not {spec!r}.")
        text = spec if isinstance(spec, str) else shlex.quote(os.fspath(spec))
        own = " ".join(f"{name}={value}" for name, value in (params or {}).items())
        super().__init__(spec=text, label=label or f"{text} {own}".strip(), params=params or {})
