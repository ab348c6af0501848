"""Measure a signal's claims again."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from kit import api
from kit.api import Result
from kit.base.errors import InputError
from kit.engine import device_selection
from kit.features.signals import labelling
from kit.features.signals.claims import Claim, Signal
from kit.features.signals.reading import read_signal
from kit.features.signals.section import SIGNAL_FILE
from kit.model import frontend, gate
from kit.model.frontend import format_option
from kit.model.options import Options, fraction
from kit.model.plan import Claimed, Plan
from kit.model.settings import Settings
from kit.pipeline import store
from kit.torchbench import checkout, grid, sweeps
from kit.torchbench.workloads.tb_catalog import MODELS

DEFAULT_BUDGET = 600.0
# TorchBench's batches are sized for an A100. Two is the least that every model trains with.
CPU_BATCH = 2
# The metric that decides each kind of claim. gmem is read in the same runs as cmem.
_DECIDED_BY = {"latency": "time", "compile_time": "first_call", "cmem": "cmem", "gmem": "cmem"}
# A pair for memory starts two new interpreters, so such a case gets this much more of the budget.
MEMORY_COST = 3
# Where a model's size is not on record.
USUAL_PARAMETERS = 10**8

Folder = str | os.PathLike[str] | None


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
            raise InputError(f"{format_option('min_delta')} cannot be {min_delta!r}. Write it like 30%.") from None
        only, skip = ([words] if isinstance(words, str) else words or () for words in (only, skip))
        return cls(only, skip, least)

    def objection(self, claim: Claim) -> str:
        """Return the option that leaves a claim out, if any does."""

        def has(words: str) -> bool:
            return all(word in claim.test.lower() for word in words.lower().split())

        if skipping := next(filter(has, self.skip), None):
            return format_option("skip", [skipping])
        if self.only and not any(map(has, self.only)):
            return format_option("only", list(self.only))
        return format_option("min_delta", f"{100 * self.least:g}%") if abs(claim.delta or 0) < self.least else ""

    def keeps(self, claim: Claim) -> bool:
        return not self.objection(claim)


def why_not_built(claim: Claim, tried: checkout.Found | None) -> str:
    if claim.model in MODELS or (tried and claim.model in tried.shapes):
        return ""
    if tried:
        return tried.reasons.get(claim.model or "", "neither the kit nor the checkout has this model")
    return f"the kit does not build this model; {format_option('torchbench')} takes it from a checkout"


def examined(
    claims: Sequence[Claim], torchbench: Folder, baseline: str, version: str, python: str | None, **options: Any
) -> checkout.Found | None:
    models = [claim.model for claim in claims if claim.model]
    return sweeps.examined(str(torchbench), baseline, version, models, python or "", **options) if torchbench else None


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
    torchbench: Folder = None,
    out: store.Out = None,
    check: bool = False,
    fail_on: gate.FailOn = None,
    **options: Unpack[Options],
) -> Result:
    """Label every claim of a TorchBench signal by measuring it on two torch releases. Options as for `compare`."""
    outcomes = gate.outcomes(check, fail_on)
    parsed = read_signal([Path(path) for path in signal])
    if not (baseline and version):
        own = f" The signal's own are {parsed.baseline_version} and {parsed.version}." if parsed.version else ""
        raise InputError(
            f"Give the torch releases to measure on, "
            f"with {format_option('baseline')} and {format_option('version')}.{own}"
        )
    settings = Settings.of(options)
    device = device_selection.offered(settings.device)
    if device != "cpu":
        # Which claims can be measured depends on whether these builds of torch can use the GPU.
        sample = sweeps.model_cases(["resnet18"], ["eval"], 0)
        device = api.device_for(sweeps.model_sweep(baseline, version, sample, python or "", **options).steps[0])
    wanted = Filter.of(only, skip, min_delta)
    batch = batch_size if batch_size is not None else CPU_BATCH if device == "cpu" else 0
    # Only a model that will be measured is worth trying.
    live = [claim for claim in parsed.claims if not _obstacle(claim, wanted, device, settings.margin)]
    models = examined(live, torchbench, baseline, version, python, **options)
    routes = [
        _obstacle(c, wanted, device, settings.margin) or why_not_built(c, models) or _route(c, batch)
        for c in parsed.claims
    ]
    plan = Plan(title="Triage of " + " and ".join(Path(path).name for path in signal), front=frontend.current())
    budget = settings.budget or DEFAULT_BUDGET
    groups = _grouped(parsed.claims, routes, models)
    weights = {key: len(cases) * (MEMORY_COST if key[1] == "cmem" else 1) for key, cases in groups.items()}
    for (kind, metric), cases in sorted(groups.items(), reverse=True):
        share: dict[str, Any] = {"metric": metric, "explain": False, "torchbench": models}
        share["budget"] = budget * weights[kind, metric] / sum(weights.values())
        share["timeout"] = options.get("timeout") or max(60, budget / 5)
        share["noted"] = [case["model"] for key in groups if key[0] == kind for case, _ in groups[key]]
        if kind == "model":
            is_resized = batch and any(claim.kind == kind and not claim.batch_size for claim in live)
            share["notes"] = [sweeps.about_batch(batch)] if is_resized else []
        sweep = sweeps.optimizer_sweep if kind == "optimizer" else sweeps.model_sweep
        part = sweep(baseline, version, [case for case, _ in cases], python or "", **{**options, **share})
        part.steps = [part.steps[0].model_copy(update={"claimed": tuple(tuple(claimed) for _, claimed in cases)})]
        plan += part
    given: dict[str, Any] = {"baseline": baseline, "version": version, "python": python, "only": only, "skip": skip}
    given |= {
        "min_delta": min_delta,
        "batch_size": batch_size,
        "torchbench": torchbench and str(torchbench),
        **settings.model_dump(exclude_defaults=True),
    }
    plan.command = shlex.join(["kit", "triage", SIGNAL_FILE, *frontend.flags(given)])
    labeller = labelling.ClaimLabeller(parsed, routes, device, _caveats(parsed, device, baseline, version))
    return api.checked(api.run_with(plan, out, labeller), outcomes)


def _grouped(
    claims: Sequence[Claim], routes: Sequence[labelling.Route], models: checkout.Found | None
) -> dict[tuple[str, str], list[tuple[sweeps.Case, list[Claimed]]]]:
    """Return the cases of each kind and metric, each with what is claimed of it."""

    def cost(claim: Claim) -> tuple[bool, int]:
        """The budget may end, so small models come first, and last those that must compile, which can take minutes."""
        name = claim.model or ""
        is_compiled = "(pt2)" in (claim.flags or "")
        if models and name in models.shapes:
            return is_compiled, models.parameters(name)
        return is_compiled, MODELS[name].parameters or USUAL_PARAMETERS

    groups: dict[tuple[str, str], dict[str, tuple[sweeps.Case, list[Claimed]]]] = {}
    routed = [(claim, route) for claim, route in zip(claims, routes, strict=True) if not isinstance(route, str)]
    for claim, (metric, case) in sorted(routed, key=lambda entry: cost(entry[0])):
        _, claimed = groups.setdefault((claim.kind, metric), {}).setdefault(repr(case), (case, []))
        claimed.append((labelling.measured_as(claim.metric), 1 + (claim.delta or 0)))
    return {key: list(cases.values()) for key, cases in groups.items()}


def _obstacle(claim: Claim, wanted: Filter, device: str, margin: float) -> str:
    """Return why a claim cannot be measured, whatever its model."""
    obstacles = [
        (not wanted.keeps(claim), f"left out by {wanted.objection(claim)}"),
        (
            claim.kind == "unknown" or claim.metric not in _DECIDED_BY,
            "not a test or metric that the kit knows",
        ),
        (claim.delta is None, claim.note or "it claims no size"),
        (abs(claim.delta or 0) <= margin, "it claims no change beyond the margin"),
        (
            claim.kind == "model" and claim.backend != "eager",
            f"the kit runs models only in eager mode. {claim.note}".strip(),
        ),
        (claim.metric == "gmem" and device != "cuda", "gmem needs a GPU"),
        (claim.kind == "optimizer" and claim.optimizer not in grid.OPTIMIZERS, "not a dense optimizer"),
    ]
    return next((text for applies, text in obstacles if applies), "")


def _route(claim: Claim, batch: int) -> labelling.Route:
    """Return the deciding metric and the case that test a claim."""
    metric = _DECIDED_BY[claim.metric or ""]
    if claim.kind == "optimizer":
        return metric, {"model": claim.model, "optimizer": claim.optimizer, "flags": claim.flags}
    return metric, {"model": claim.model, "test": claim.mode, "batch_size": claim.batch_size or batch}


def _caveats(signal: Signal, device: str, baseline: str, version: str) -> list[str]:
    notes = []
    if others := sorted({claim.device for claim in signal.claims if labelling.is_elsewhere(claim, device)}, key=str):
        notes.append(
            f"The signal has claims about {' and '.join(map(str, others)).upper()}, and this run used the "
            f"{device.upper()}. It cannot confirm or refute those claims: their labels say only what happens here."
        )
    own = [signal.baseline_version or signal.baseline_commit, signal.version or signal.commit]
    if [re.sub(r"\+.*", "", build or "") for build in own] != [
        re.sub(r"\+.*", "", str(v)) for v in (baseline, version)
    ]:
        theirs = " and ".join(build[:12] if len(build) == 40 else build for build in own if build) or "not named in it"
        notes.append(
            f"torch {baseline} and {version} are not the signal's own builds ({theirs}). "
            "A change seen here may come from other commits, and one that was later undone is not seen."
        )
    return notes
