"""The options of a comparison. The command line, Python and notebooks share these names."""

import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from kit.base.errors import InputError, suggest

MetricName = Literal["time", "first_call", "host_memory", "gpu_memory", "cmem", "gmem"]
MEMORY_METRICS = ("host_memory", "gpu_memory", "cmem", "gmem")
ALPHA = 0.05


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    metric: MetricName = "time"
    margin: float = Field(default=0.05, gt=0)
    requirements: tuple[str, ...] = ()
    borrow: tuple[str, ...] = ()
    as_of: datetime.date | None = None
    index: str | None = None
    wheelhouse: str | None = None
    device: Literal["auto", "cpu", "cuda", "mps", "xpu"] = "auto"
    threads: int | None = Field(default=None, ge=1)
    ranks: int = Field(default=1, ge=1, le=1024)
    lines: str | None = None
    once: bool = False
    budget: float | None = Field(default=None, gt=0)
    timeout: float = Field(default=600, gt=0)
    explain: bool = True

    @field_validator("margin", mode="before")
    @classmethod
    def _read_margin(cls, value: Any) -> float:
        text = str(value).strip()
        number = float(text.removesuffix("%"))
        return number / 100 if text.endswith("%") or number >= 1 else number

    @field_validator("requirements", "borrow", mode="before")
    @classmethod
    def _allow_one(cls, value: Any) -> Any:
        return [str(item) for item in value] if isinstance(value, list | tuple) else [str(value)]

    @field_validator("wheelhouse", mode="before")
    @classmethod
    def _allow_path(cls, value: Any) -> Any:
        return value and str(value)

    @field_validator("lines", mode="before")
    @classmethod
    def _allow_pair(cls, value: Any) -> Any:
        return "-".join(map(str, value)) if isinstance(value, list | tuple) else value and str(value)

    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        """Check a user's options. None and empty text mean the default."""
        for name in options.keys() - cls.model_fields.keys():
            raise InputError(f"There is no option {name}. {suggest(name, cls.model_fields)}")
        try:
            return cls(**{name: value for name, value in options.items() if value not in (None, "")})
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            raise InputError(f"{name} cannot be {options[name]!r}. {problem['msg']}.") from None

    @property
    def judges_memory(self) -> bool:
        return self.metric in MEMORY_METRICS
