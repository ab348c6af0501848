"""Measure a signal's claims again."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from kit import api
from kit.base.errors import InputError
from kit.bench import placement
from kit.model import front
from kit.model.front import spell
from kit.model.options import Options, fraction
from kit.model.plan import Plan
from kit.model.result import Result
from kit.model.settings import Settings
from kit.report.watchers import watched
from kit.runs import runner, store
from kit.torchbench import grid, labelling, sweeps
from kit.torchbench.claims import Claim, Signal
from kit.torchbench.signals import read_signal
from kit.torchbench.workloads.tb_catalog import MODELS

DEFAULT_BUDGET = 600.0
# TorchBench's batches are sized for an A100. Two is the least that every model trains with.
CPU_BATCH = 2
# The metric that decides each kind of claim. gmem is read in the same runs as cmem.
_DECIDED_BY = {"latency": "time", "compile_time": "first_call", "cmem": "cmem", "gmem": "cmem"}


@dataclass(frozen=True)
class Filter:
    only: Sequence[str]
    skip: Sequence[str]
    least: float

    @classmethod
    def of(cls, only: Sequence[str] | None, skip: Sequence[str] | None, min_delta: str | float | None) -> "Filter":
        try:
            least = fraction(min_delta or 0)
        except ValueError:
            raise InputError(f"{spell('min_delta')} cannot be {min_delta!r}. Write it like 30%.") from None
        only, skip = ([each] if isinstance(each, str) else each or () for each in (only, skip))
        return cls(only, skip, least)

    def keeps(self, claim: Claim) -> bool:
        def has(words: str) -> bool:
            return all(word in claim.test.lower() for word in words.lower().split())

        large = not self.least or abs(claim.delta or 0) >= self.least
        return large and (not self.only or any(map(has, self.only))) and not any(map(has, self.skip))


def is_built(claim: Claim) -> bool:
    return claim.model in MODELS


def about_signal(signal: Signal) -> list[str]:
    shifts = labelling.common_shifts([(c, c.delta) for c in signal.claims if c.delta is not None], "signal")
    return [*shifts, *signal.notes, *(f"Not read: {line}" for line in signal.unread)]


@api.lists_options
def triage(
    *signal: str | os.PathLike[str],
    baseline: str | None = None,
    version: str | None = None,
    python: str | None = None,
    only: Sequence[str] | None = None,
    skip: Sequence[str] | None = None,
    min_delta: str | float | None = None,
    batch_size: int | None = None,
    out: store.Out = None,
    **options: Unpack[Options],
) -> Result:
    """Label every claim of a TorchBench signal by measuring it on two torch releases. Options as for `compare`."""
    found = read_signal([Path(path) for path in signal])
    if not (baseline and version):
        own = f" The signal's own are {found.baseline_version} and {found.version}." if found.version else ""
        raise InputError(
            f"Give the torch releases to measure on, with {spell('baseline')} and {spell('version')}.{own}"
        )
    settings = Settings.of(options)
    device = placement.offered(settings.device)
    if device != "cpu":
        # Which claims can be measured depends on whether these builds of torch can use the GPU.
        cases = sweeps.model_cases(["resnet18"], ["eval"], 0)
        with watched():
            device = runner.place(sweeps.model_sweep(baseline, version, cases, python or "", **options).steps[0]).device
    wanted = Filter.of(only, skip, min_delta)
    batch = batch_size if batch_size is not None else CPU_BATCH if device == "cpu" else 0
    routes = [_route(claim, wanted, device, batch, settings.margin) for claim in found.claims]
    groups: dict[tuple[str, str], list[sweeps.Case]] = {}
    for claim, route in sorted(zip(found.claims, routes, strict=True), key=lambda each: _urgency(each[0])):
        if not isinstance(route, str) and route[1] not in groups.setdefault((claim.kind, route[0]), []):
            groups[claim.kind, route[0]].append(route[1])
    budget = settings.budget or DEFAULT_BUDGET
    plan = Plan(title="Triage of " + " and ".join(Path(path).name for path in signal), front=front.current())
    for (kind, metric), cases in sorted(groups.items(), reverse=True):
        share: dict[str, Any] = {"budget": budget / len(groups), "metric": metric, "explain": False}
        share["timeout"] = options.get("timeout") or max(60, budget / 5)
        sweep = sweeps.optimizer_sweep if kind == "optimizer" else sweeps.model_sweep
        plan += sweep(baseline, version, cases, python or "", **{**options, **share})
    given: dict[str, Any] = {"baseline": baseline, "version": version, "python": python, "only": only, "skip": skip}
    given |= {"min_delta": min_delta, "batch_size": batch_size, **settings.model_dump(exclude_defaults=True)}
    plan.command = shlex.join(["kit", "triage", *map(str, signal), *front.flags(given)])

    def finish(result: Result) -> None:
        labelling.label_claims(result, found, routes, device)
        result.notes = _caveats(found, device, baseline, version) + result.notes + about_signal(found)

    with watched():
        return runner.run(plan, out, finish)


def _urgency(claim: Claim) -> tuple[bool, float]:
    """The budget may end, so large claims come first, and last those that must compile, which can take minutes."""
    return "(pt2)" in (claim.flags or ""), -abs(claim.delta or 0)


def _route(claim: Claim, wanted: Filter, device: str, batch: int, margin: float) -> labelling.Route:
    """Return the deciding metric and the case that test a claim, or why there are none."""
    obstacles = [
        (not wanted.keeps(claim), "left out by the filters"),
        (
            claim.kind == "unknown" or claim.metric not in _DECIDED_BY,
            "not a test or metric that the kit knows",
        ),
        (claim.delta is None, claim.note or "it claims no size"),
        (abs(claim.delta or 0) <= margin, "it claims no change beyond the margin"),
        (not is_built(claim), "the kit does not build this model"),
        (claim.backend not in (None, "eager"), f"the kit has no {claim.backend} mode"),
        (claim.metric == "gmem" and device != "cuda", "gmem needs a GPU"),
        (claim.kind == "optimizer" and claim.optimizer not in grid.OPTIMIZERS, "not a dense optimizer"),
    ]
    if reason := next((text for applies, text in obstacles if applies), None):
        return reason
    metric = _DECIDED_BY[claim.metric or ""]
    if claim.kind == "optimizer":
        return metric, {"model": claim.model, "optimizer": claim.optimizer, "flags": claim.flags}
    return metric, {"model": claim.model, "test": claim.mode, "batch_size": batch}


def _caveats(signal: Signal, device: str, baseline: str, version: str) -> list[str]:
    notes = []
    if others := sorted({claim.device for claim in signal.claims if claim.device not in (None, device)}, key=str):
        notes.append(
            f"The signal has claims about {' and '.join(map(str, others)).upper()}, and this run used the "
            f"{device.upper()}. It cannot confirm or refute those claims: their labels say only what happens here."
        )
    own = [signal.baseline_version or signal.baseline_commit, signal.version or signal.commit]
    if [re.sub(r"\+.*", "", each or "") for each in own] != [re.sub(r"\+.*", "", str(v)) for v in (baseline, version)]:
        theirs = " and ".join(each[:12] if len(each) == 40 else each for each in own if each) or "not named in it"
        notes.append(
            f"torch {baseline} and {version} are not the signal's own builds ({theirs}). "
            "A change seen here may come from other commits, and one that was later undone is not seen."
        )
    return notes
