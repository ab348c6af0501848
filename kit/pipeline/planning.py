"""The checked steps that a user's workload, sides and cases describe, and the command that repeats them."""

import itertools
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kit.base import places
from kit.base.errors import InputError
from kit.envs.preparing import shared_words
from kit.inputs import sides
from kit.inputs.arguments import Arguments
from kit.model import frontend
from kit.model.comparison import Comparison
from kit.model.options import as_typed
from kit.model.plan import Depth, Step
from kit.model.side import Side
from kit.model.workload import Workload

SideSource = Side | str | os.PathLike[str]
Params = Mapping[str, Any]

# How far a step with each role goes. A notebook's own role is measured as far as its outputs.
ROLES: dict[str, Depth] = {"main": "cause", "remedy": "outputs", "share": "profile"}
ROLES |= dict.fromkeys(("scaling", "implementation", "change", "probe"), "verdict")

_HUB_SNAPSHOT = re.compile(r"(?P<model>/.*/models--(?P<id>[^/]+))/snapshots/(?P<commit>\w+)")


def cases_of(params: Params, cases: Sequence[Params], sweep: Mapping[str, Sequence[Any]]) -> list[Params]:
    """Return each case with the shared parameters, once for each combination of the swept values."""
    for name in sweep.keys() & {name for given in (params, *cases) for name in given}:
        raise InputError(f"{name} is both swept and given one value. Leave one out.")
    combinations = [dict(zip(sweep, values, strict=True)) for values in itertools.product(*sweep.values())]
    return [{**params, **case, **combination} for case in cases for combination in combinations]


def steps_for(workload: Workload, given: Sequence[SideSource], cases: Sequence[Params], **shared: Any) -> list[Step]:
    """Return a step for each side after the first. `shared` has the other fields of a step."""
    if len(given) < 2:
        raise InputError("There is no candidate. Give at least one side to compare with the baseline.")
    if not cases:
        raise InputError("There are no cases to measure.")
    if shared["bisect"] and (len(given) > 2 or len(cases) > 1):
        raise InputError("A bisection has one good side, one bad side and one case.")
    if shared["settings"].select and workload.form != "suite":
        raise InputError(
            f"{frontend.format_option('select')} chooses among a suite's benchmarks. {workload.name} is no suite."
        )
    accepted = Arguments(workload)
    converted = [accepted.convert(dict(case)) for case in cases]
    distinct = tuple({repr(sorted(case.items())): case for case in converted}.values())
    old, *new = _told_apart(_shortened([_side(side, accepted) for side in given]))
    for side in (old, *new):
        for case in distinct:
            accepted.check_complete(case | side.params)
    shared["elsewhere"] = {name: there for name, value in cases[0].items() if (there := _elsewhere(value)) is not None}
    steps = [Step(workload=workload, baseline=old, candidate=side, cases=distinct, **shared) for side in new]
    shared_words(steps[0])
    return steps


def _elsewhere(value: Any) -> str | None:
    """Return what stands for a download on another machine: a model's hub id, or nothing for an image."""
    if not isinstance(value, str):
        return None
    if snapshot := _HUB_SNAPSHOT.fullmatch(value):
        # The id alone means the main branch.
        main = Path(snapshot["model"], "refs/main")
        return snapshot["id"].replace("--", "/") if main.is_file() and main.read_text() == snapshot["commit"] else None
    return "" if Path(value).parent == places.cache_root() / "images" else None


def _side(given: SideSource, accepted: Arguments) -> Side:
    side = given if isinstance(given, Side) else Side(given)
    sides.parse(side.spec)
    return Side(side.spec, side.label, accepted.convert(side.params))


def _shortened(given: list[Side]) -> list[Side]:
    labels = sides.short_labels([side.spec for side in given])
    return [
        Side(side.spec, side.label.replace(side.spec, label, 1), side.params)
        for side, label in zip(given, labels, strict=True)
    ]


def _told_apart(given: list[Side]) -> list[Side]:
    labels = [side.label for side in given]
    candidates = ["candidate"] if len(given) == 2 else [f"candidate {n}" for n in range(1, len(given))]
    return [
        Side(side.spec, f"{side.label} ({name})", side.params) if labels.count(side.label) > 1 else side
        for side, name in zip(given, ["baseline", *candidates], strict=True)
    ]


def repeat_command(verb: str, steps: list[Step]) -> str:
    """Return what repeats these steps: a command where one can say it all, and otherwise Python."""
    workload = steps[0].workload
    cases = ({},) if workload.form == "suite" else steps[0].cases
    swept = steps[0].settings.sweep or {}
    unswept = ({name: value for name, value in case.items() if name not in swept} for case in cases)
    cases = tuple({repr(case): case for case in unswept}.values())
    every = [steps[0].baseline, *(step.candidate for step in steps)]
    options = steps[0].settings.model_dump(exclude_defaults=True)
    if cases != ({},):
        options |= {"cases": list(cases)} if len(cases) > 1 else {"params": cases[0]}
    is_plain = len(cases) == 1 and all(isinstance(value, str | int | float) for value in cases[0].values())
    if (workload.path or workload.command) and is_plain and not any(side.params for side in every):
        words = ["kit", verb, *filter(None, [workload.path]), *(side.spec for side in every), *frontend.flags(options)]
        return shlex.join([*words, "--", *workload.arguments] if workload.arguments else words)
    typed = [f"kit.Side({s.spec!r}, {s.label!r}, {s.params!r})" if s.params else repr(s.spec) for s in every]
    keywords = [f"{name}={as_typed(name, value)!r}" for name, value in options.items()]
    named = [] if workload.command else [repr(workload.path) if workload.path else workload.function]
    return f"kit.{verb}({', '.join([*named, *typed, *keywords])})"


def focused(step: Step, bad: Comparison) -> Step:
    """Return a step that keeps to the figure and the region that regressed, by plain loops if only they showed it."""
    return step.model_copy(
        update={"region": bad.region, "figures": (bad.metric,), "audit": "none", **_as_measured(step, bad)}
    )


def verifying(step: Step, bad: Comparison) -> Step:
    """Return a proposed fix's step, which is judged first on what regressed, and then on all the other figures."""
    figures = tuple(dict.fromkeys([bad.metric, *step.settings.figures]))
    return step.model_copy(update={"region": bad.region, "figures": figures, **_as_measured(step, bad)})


def _as_measured(step: Step, bad: Comparison) -> dict[str, Any]:
    # A side that was stopped is known to be slow only in its first call.
    once = {"settings": step.settings.model_copy(update={"once": True})} if bad.deciding.at_least else {}
    by_loops = {"audit": "loops", "loop_calls": bad.loops[0].loop_calls} if bad.deciding.plain else {}
    return {"runs_to_end": bool(bad.pairs) and not bad.pairs[-1].stopped, **by_loops, **once}
