"""The checked values of a comparison's options."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import ConfigDict, ValidationError, create_model

from kit.base.errors import InputError, suggest
from kit.model.frontend import format_option
from kit.model.options import OPTIONS, AdvisedError

MEMORY_METRICS = ("host_memory", "gpu_memory", "tensor_memory", "growth", "cmem", "gmem")
# What decides when no metric is named, in the order in which regressions lead.
EVERY_FIGURE = ("time", "growth", "host_memory", "gpu_memory", "first_call", "region_time", "script_time")
ALPHA = 0.05
# As `cwd`, this gives each side a new, empty folder.
NEW_FOLDER = ":new:"
# As `lines`, these time a script by its regions, and whole.
AUTO_LINES, WHOLE_SCRIPT = "auto", "all"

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
            except AdvisedError as error:
                raise InputError(f"{format_option(name)} cannot be {typed!r}. {error}.") from None
            except ValueError as error:
                reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else "It must be a number"
                raise InputError(f"{format_option(name)} cannot be {typed!r}. {reason}.") from None
        return cls(**values)

    @property
    def figures(self) -> tuple[str, ...]:
        """The metrics that decide, with the main one first. A peak has no bound if memory grows."""
        if self.metric == "all":
            return EVERY_FIGURE
        return (self.metric, "growth") if self.metric in ("host_memory", "gpu_memory") else (self.metric,)

    @property
    def is_counted(self) -> bool:
        """Say whether the workload's work is counted, and nothing is timed."""
        return bool(self.device == "simulated" or self.metric == "tensor_memory")

    @property
    def judges_memory(self) -> bool:
        return self.metric in MEMORY_METRICS
