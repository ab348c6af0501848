"""Every option, declared once. The flags, the Python keywords, `Settings` and repeat commands derive from this."""

import datetime
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict, get_args, get_type_hints

from annotated_types import Gt, Le

MetricName = Literal[
    "all", "time", "first_call", "host_memory", "gpu_memory", "tensor_memory", "growth", "cmem", "gmem"
]
Device = Literal["auto", "cpu", "cuda", "mps", "xpu", "simulated"]
MAX_BARE_FRACTION = 0.25


class AdvisedError(ValueError):
    """Its text says how to write the value instead."""


@dataclass(frozen=True)
class Option:
    """`read` turns what a user typed into the value to keep, and `stored` is that value's type where it differs."""

    help: str
    metavar: str | None = None
    default: Any = None
    flag: str | None = None
    stored: Any = None
    read: Callable[[Any], Any] | None = None


def fraction(typed: str | float) -> float:
    """10%, 10 and 0.1 mean the same. A bare number that is as likely a percentage as a fraction is refused."""
    text = str(typed).strip()
    number = float(text.removesuffix("%"))
    if not text.endswith("%") and MAX_BARE_FRACTION < number <= 1:
        raise AdvisedError(f"It could mean {number:g}% or {100 * number:g}%, so write one of those")
    return number / 100 if text.endswith("%") or number >= 1 else number


def function_name(typed: Any) -> str:
    module, _, function = str(typed).strip().removesuffix("()").partition(":")
    module = module.removesuffix(".py").replace("/", ".")
    if not all(map(str.isidentifier, f"{module}.{function}".split("."))):
        raise AdvisedError("Write it as MODULE:FUNCTION, such as train:step or models.gpt:GPT.forward")
    return f"{module}:{function}"


def words(typed: Any) -> tuple[str, ...]:
    return tuple(map(str, typed)) if isinstance(typed, list | tuple) else (str(typed),)


def swept(typed: Any) -> dict[str, list[Any]]:
    is_list = isinstance(typed, Mapping) and all(
        isinstance(values, Iterable) and not isinstance(values, str) for values in typed.values()
    )
    lists = {name: list(values) for name, values in typed.items()} if is_list else {}
    if not (lists and all(lists.values())):
        raise AdvisedError("Give a parameter's name and its values, as in {'size': [10, 100, 1000]}")
    return lists


def swaps(typed: Any) -> tuple[str, ...]:
    return tuple(f"{old}={new}" for old, new in typed.items()) if isinstance(typed, Mapping) else words(typed)


Seconds = Annotated[float, Gt(0)]
Count = Annotated[int, Gt(0)]


class Options(TypedDict, total=False):
    metric: Annotated[MetricName, Option(f"what decides: {', '.join(get_args(MetricName))}", default="all")]
    margin: Annotated[
        float | str,
        Option("the smallest change that counts", default=0.05, stored=Annotated[float, Gt(0)], read=fraction),
    ]
    requirements: Annotated[
        Sequence[str], Option("install on every side", "REQUIREMENT", (), "--with", tuple[str, ...], words)
    ]
    borrow: Annotated[
        Sequence[str], Option("put the host's build on every side", "PACKAGE", (), stored=tuple[str, ...], read=words)
    ]
    as_of: Annotated[
        datetime.date | str | None, Option("resolve packages as of that day", "DATE", stored=datetime.date | None)
    ]
    index: Annotated[str | None, Option("a further package index, such as one of nightly builds", "URL")]
    wheelhouse: Annotated[
        str | os.PathLike[str] | None, Option("install from this folder only", "DIR", stored=str | None, read=str)
    ]
    device: Annotated[
        Device, Option("cpu, cuda, mps, xpu or simulated; auto takes the GPU if there is one", default="auto")
    ]
    threads: Annotated[Count | None, Option("threads per process (default: left alone)", "N")]
    ranks: Annotated[Count, Le(1024), Option("processes per side", "N", 1)]
    lines: Annotated[
        str | tuple[int, int] | None,
        Option(
            "the lines of a flat script to time; auto (the default) for its regions, or all to time it whole",
            "A-B",
            stored=str | None,
            read=lambda ends: "-".join(words(ends)),
        ),
    ]
    command: Annotated[str | None, Option("in place of FILE: a command line to run on each side", "WORDS")]
    step: Annotated[str | None, Option("one step is one call of this function", "MODULE:FUNCTION", read=function_name)]
    hold: Annotated[
        Sequence[str | os.PathLike[str]],
        Option("every commit gets the working tree's file or folder", "PATH", (), stored=tuple[str, ...], read=words),
    ]
    replace: Annotated[
        Sequence[str] | Mapping[str, str],
        Option("swap a hub id or a path in the script's strings", "OLD=NEW", (), stored=tuple[str, ...], read=swaps),
    ]
    cwd: Annotated[
        str | os.PathLike[str] | None,
        Option("the folder that the workload runs in", "DIR", stored=str | None, read=str),
    ]
    attach: Annotated[
        Sequence[str | os.PathLike[str]],
        Option("the report also carries this file", "FILE", (), stored=tuple[str, ...], read=words),
    ]
    sweep: Annotated[
        Mapping[str, Sequence[Any]] | None,
        Option("one case for each value of a parameter", "NAME VALUE", stored=dict[str, list[Any]] | None, read=swept),
    ]
    select: Annotated[
        str | None, Option("only a suite's benchmarks whose names have these words; and, or, not", "WORDS", flag="-k")
    ]
    once: Annotated[bool, Option("one timed call per set-up, for calls that change state", default=False)]
    budget: Annotated[Seconds | None, Option("measuring time, installs aside", "SECONDS")]
    timeout: Annotated[Seconds, Option("the limit on one set-up or one call", "SECONDS", 600)]
    explain: Annotated[bool, Option("skip the diagnosis", default=True, flag="--no-explain")]
    proof: Annotated[
        bool, Option("skip undoing the suspects, and the look at the newest release", default=True, flag="--no-proof")
    ]


def declared(table: type) -> dict[str, tuple[Any, Option]]:
    """Return the type and the declaration of each option in a table such as `Options`."""
    return {name: (hint, hint.__metadata__[-1]) for name, hint in get_type_hints(table, include_extras=True).items()}


OPTIONS = declared(Options)
# Only `compare`, `bisect` and `verify` have these, since a ticket or a signal brings its own workload.
OF_OWN_WORKLOADS = ("select", "command", "step", "hold", "sweep")


def flag_of(name: str) -> str:
    own = OPTIONS[name][1].flag if name in OPTIONS else None
    return own or "--" + name.replace("_", "-")


def as_typed(name: str, value: Any) -> Any:
    """Return a stored value in the form that `read` takes back unchanged."""
    if name == "margin" and isinstance(value, float):
        return f"{100 * value:g}%"
    return str(value) if isinstance(value, datetime.date | os.PathLike) else value
