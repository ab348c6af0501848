"""Turn what a user gave into a checked plan."""

import datetime
import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from kit.base.errors import InputError
from kit.bench import machine
from kit.envs.preparing import shared_words
from kit.envs.uv import Sources
from kit.inputs import scripts, sides
from kit.inputs.arguments import Arguments
from kit.model.plan import Plan, Reported, Role, Step
from kit.model.settings import Settings
from kit.model.side import Side
from kit.model.workload import Workload

# Set while a login node builds the environments for jobs, whose devices it may lack.
PLAN_ONLY_VARIABLE = "KIT_PLAN_ONLY"

SideSource = Side | str | os.PathLike[str]
Params = Mapping[str, Any]


def plan(
    workload: scripts.WorkloadSource | Workload,
    baseline: SideSource,
    *candidates: SideSource,
    params: Params | None = None,
    cases: Sequence[Params] | None = None,
    arguments: Sequence[str] = (),
    bisect: bool = False,
    role: Role = "main",
    title: str = "",
    notes: Sequence[str] = (),
    reported: Sequence[Params] = (),
    **options: Any,
) -> Plan:
    """Describe a comparison without running it. Plans add up with `+`, and `kit.run` carries one out."""
    settings = Settings.of(options)
    if not os.environ.get(PLAN_ONLY_VARIABLE):
        machine.choose_device(settings.device)
    Sources.of(settings)
    if not isinstance(workload, Workload):
        workload = scripts.read(workload, settings.lines, arguments)
    if not candidates:
        raise InputError("There is no candidate. Give at least one side to compare with the baseline.")
    if cases is not None and not cases:
        raise InputError("There are no cases to measure.")
    if bisect and (len(candidates) > 1 or len(cases or ()) > 1):
        raise InputError("A bisection has one good side, one bad side and one case.")
    accepted = Arguments(workload)
    converted = [accepted.convert({**(params or {}), **case}) for case in cases or [{}]]
    distinct = tuple({repr(sorted(case.items())): case for case in converted}.values())
    old, *new = (_side(side, accepted) for side in (baseline, *candidates))
    for side in (old, *new):
        for case in distinct:
            accepted.check_complete(case | side.params)
    old, *new = _told_apart([old, *new])
    shared: dict[str, Any] = {
        "workload": workload,
        "cases": distinct,
        "settings": settings,
        "bisect": bisect,
        "role": role,
    }
    steps = [Step(baseline=old, candidate=side, **shared) for side in new]
    shared_words(steps[0])
    figures = [Reported(**figure) for figure in reported]
    return Plan(steps=steps, title=title, notes=list(notes), reported=figures, command=_command(steps))


def _side(given: SideSource, accepted: Arguments) -> Side:
    side = given if isinstance(given, Side) else Side(given)
    sides.parse(side.spec)
    return Side(side.spec, side.label, accepted.convert(side.params))


def _told_apart(given: list[Side]) -> list[Side]:
    labels = [side.label for side in given]
    names = [
        "baseline",
        *(["candidate"] if len(given) == 2 else [f"candidate {n}" for n in range(1, len(given))]),
    ]
    return [
        Side(side.spec, f"{side.label} ({name})", side.params) if labels.count(side.label) > 1 else side
        for side, name in zip(given, names, strict=True)
    ]


def _command(steps: list[Step]) -> str:
    """Return what repeats these steps: a command where one can say it all, and otherwise Python."""
    first = steps[0]
    both = [first.baseline, *(step.candidate for step in steps)]
    verb = "bisect" if first.bisect else "compare"
    options = first.settings.model_dump(exclude_defaults=True)
    file = first.workload.path or first.workload.name
    scalars = all(isinstance(value, str | int | float) for value in first.cases[0].values())
    if first.workload.path is None or len(first.cases) > 1 or not scalars or any(side.params for side in both):
        typed = [f"kit.Side({s.spec!r}, {s.label!r}, {s.params!r})" if s.params else repr(s.spec) for s in both]
        options |= {"cases": list(first.cases)} if len(first.cases) > 1 else {"params": first.cases[0]}
        shown = {n: str(v) if isinstance(v, datetime.date) else v for n, v in options.items() if v != {}}
        source = repr(file) if first.workload.path else first.workload.function
        return f"kit.{verb}({', '.join([source, *typed, *(f'{n}={v!r}' for n, v in shown.items())])})"
    words = ["kit", verb, file, *(side.spec for side in both)]
    for name, value in options.items():
        flag = {"requirements": "--with", "explain": "--no-explain"}.get(name, "--" + name.replace("_", "-"))
        for item in value if isinstance(value, tuple) else [value]:
            text = f"{100 * item:g}%" if name == "margin" else str(item)
            words += [flag] if isinstance(item, bool) else [flag, text]
    words += [word for name, value in first.cases[0].items() for word in ("-p", name, str(value))]
    return shlex.join([*words, *(["--", *first.workload.arguments] if first.workload.arguments else [])])
