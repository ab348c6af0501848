"""The `slurm` section of a params file."""

import math
import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from kit.inputs.conversion import Whole
from kit.inputs.located_yaml import Node

_TIMES = (
    re.compile(r"(?P<m>\d{1,7})"),
    re.compile(r"(?P<h>\d{1,5}):(?P<m>\d\d):(?P<s>\d\d)"),
    re.compile(r"(?P<d>\d{1,4})-(?P<h>\d\d?)(?::(?P<m>\d\d)(?::(?P<s>\d\d))?)?"),
    re.compile(r"(?:(?P<d>\d{1,4}) ?d)? ?(?:(?P<h>\d{1,5}) ?h)? ?(?:(?P<m>\d{1,7}) ?m(?:in)?)?"),
)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def _minutes(given: str | int) -> int:
    # 1:30 is left out on purpose: Slurm reads it as 90 seconds, and people as 90 minutes.
    for form in _TIMES:
        if time := form.fullmatch(str(given).lower()):
            seconds = sum(int(count) * _SECONDS[unit] for unit, count in time.groupdict("0").items())
            return math.ceil(seconds / 60)
    raise ValueError("not a time")


def _size(text: str) -> str:
    # Slurm reads a bare 32 as megabytes, which is rarely what was meant.
    if size := re.fullmatch(r"([1-9][0-9]{0,8}) ?([MGT])(?:I?B)?", text.upper()):
        return size[1] + size[2]
    raise ValueError("not a size")


def _none_if_zero(gpus: str) -> str | None:
    return gpus if int(gpus.rpartition(":")[2]) else None


_Word = Annotated[str, Field(pattern=r"^[^\s'\"]+$")]
_Count = Annotated[Whole, Field(ge=1)]
_Gpus = Annotated[str, Field(pattern=r"^([\w.-]+:)?[0-9]{1,4}$"), AfterValidator(_none_if_zero)]
_AS_WORD = "Write it as for sbatch, with no spaces or quotes inside."
_AS_COUNT = "Give a whole number in plain digits, at least 1."


class SlurmOptions(BaseModel, frozen=True):
    """What each job asks for. None leaves the choice to the cluster. A description is the advice for a wrong value."""

    partition: _Word | None = Field(default=None, description=_AS_WORD)
    account: _Word | None = Field(default=None, description=_AS_WORD)
    qos: _Word | None = Field(default=None, description=_AS_WORD)
    constraint: _Word | None = Field(default=None, description=_AS_WORD)
    gpus: _Gpus | None = Field(default=None, description="Give a count, or a type and a count: 1, or a100:1.")
    cpus: _Count | None = Field(default=None, description=_AS_COUNT)
    memory: Annotated[str, AfterValidator(_size)] | None = Field(
        default=None, description="Give a whole number and a unit, such as 500M or 32G."
    )
    time: Annotated[_Count, BeforeValidator(_minutes)] | None = Field(
        default=None, description="Give minutes, or a form such as 1h30m, 1:30:00 or 2-00:00:00."
    )
    # Another job on the node would disturb the timings.
    exclusive: bool = Field(default=True, description="Write true or false.")
    max_parallel: _Count = Field(default=8, description=_AS_COUNT)


def read_slurm_options(section: Node) -> SlurmOptions:
    nodes = section.section("slurm", SlurmOptions.model_fields)
    texts = {name: node.text(name) for name, node in nodes.items()}
    try:
        return SlurmOptions.model_validate(texts)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        advice = SlurmOptions.model_fields[name].description
        raise nodes[name].error(f"{name} is {texts[name]!r}. {advice}") from None
