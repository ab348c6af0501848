"""The checked values of a comparison's options."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import ConfigDict, ValidationError, create_model

from kit.base.errors import InputError, suggest
from kit.model.front import spell
from kit.model.options import OPTIONS

MEMORY_METRICS = ("host_memory", "gpu_memory", "cmem", "gmem")
ALPHA = 0.05

_FIELDS: Any = {name: (option.stored or hint, option.default) for name, (hint, option) in OPTIONS.items()}
_Fields: Any = create_model("Fields", **_FIELDS)


class Settings(_Fields):
    """Has one attribute for each of `Options`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Check a user's options. None and empty text mean the default."""
        values = {}
        for name, typed in options.items():
            if name not in OPTIONS:
                raise InputError(f"There is no option {name}. {suggest(name, OPTIONS)}")
            if typed in (None, ""):
                continue
            read = OPTIONS[name][1].read
            try:
                values[name] = read(typed) if read else typed
                cls(**values)
            except ValueError as error:
                reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else "It must be a number"
                raise InputError(f"{spell(name)} cannot be {typed!r}. {reason}.") from None
        return cls(**values)

    @property
    def judges_memory(self) -> bool:
        return self.metric in MEMORY_METRICS
