"""The `slurm` section of a params file."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kit.base.errors import InputError
from kit.inputs.conversion import convert
from kit.inputs.declarations import Parameter
from kit.inputs.located_yaml import Node


@dataclass(frozen=True)
class SlurmOptions:
    """What each job asks for. None leaves the choice to the cluster."""

    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    gpus: str | None = None
    cpus: int | None = None
    memory: str | None = None
    time: int | None = None  # minutes
    # Another job on the node would disturb the timings.
    exclusive: bool = True
    max_parallel: int = 8


def read_slurm_options(section: Node) -> SlurmOptions:
    options = {}
    for name, node in section.section("slurm", _READERS).items():
        text = node.text(name)
        try:
            options[name] = _READERS[name](name, text)
        except InputError as error:
            raise node.error(str(error)) from None
    return SlurmOptions(**options)


def _word(name: str, text: str) -> str:
    if re.search(r"[\s'\"]", text):
        raise InputError(f"{name} is {text!r}. Write it as for sbatch, with no spaces or quotes inside.")
    return text


def _count(name: str, text: str) -> int:
    count: int = convert(name, text, Parameter(kind=int))
    if count < 1:
        raise InputError(f"{name} must be at least 1, not {text}.")
    return count


def _gpus(name: str, text: str) -> str | None:
    if not re.fullmatch(r"([\w.-]+:)?[0-9]{1,4}", text):
        raise InputError(f"{name} is {text!r}. Give a count, or a type and a count: 1, or a100:1.")
    return text if int(text.rpartition(":")[2]) else None


def _memory(name: str, text: str) -> str:
    # Slurm reads a bare 32 as megabytes, which is rarely what was meant.
    size = re.fullmatch(r"([1-9][0-9]{0,8}) ?([MGT])(?:I?B)?", text.upper())
    if not size:
        raise InputError(f"{name} is {text!r}. Give a whole number and a unit, such as 500M or 32G.")
    return size[1] + size[2]


_TIMES = (
    re.compile(r"(?P<m>\d{1,7})"),
    re.compile(r"(?P<h>\d{1,5}):(?P<m>\d\d):(?P<s>\d\d)"),
    re.compile(r"(?P<d>\d{1,4})-(?P<h>\d\d?)(?::(?P<m>\d\d)(?::(?P<s>\d\d))?)?"),
    re.compile(r"(?:(?P<d>\d{1,4}) ?d)? ?(?:(?P<h>\d{1,5}) ?h)? ?(?:(?P<m>\d{1,7}) ?m(?:in)?)?"),
)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def _minutes(name: str, text: str) -> int:
    # 1:30 is left out on purpose: Slurm reads it as 90 seconds, and people as 90 minutes.
    for form in _TIMES:
        if time := form.fullmatch(text.lower()):
            seconds = sum(int(count) * _SECONDS[unit] for unit, count in time.groupdict("0").items())
            if seconds:
                return math.ceil(seconds / 60)
    raise InputError(f"{name} is {text!r}. Give minutes, or a form such as 1h30m, 1:30:00 or 2-00:00:00.")


_READERS: dict[str, Callable[[str, str], Any]] = {
    "partition": _word,
    "account": _word,
    "qos": _word,
    "constraint": _word,
    "gpus": _gpus,
    "cpus": _count,
    "memory": _memory,
    "time": _minutes,
    "exclusive": lambda name, text: convert(name, text, Parameter(kind=bool)),
    "max_parallel": _count,
}
