"""Set what a signal claims against what was measured."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from kit.engine.judge.metrics import rules_out
from kit.features.signals import grid
from kit.features.signals.claims import Claim, Signal
from kit.model.comparison import Comparison
from kit.model.result import Result, TriagedClaim
from kit.pipeline.features import FollowUp
from kit.pipeline.run import Finding

# The deciding metric and the case that test a claim, or the reason why nothing does.
Route = tuple[str, dict[str, Any]] | str

_MEASURED_AS = {"latency": "time", "compile_time": "first_call"}
MIN_FOR_SHIFT = 10


def measured_as(metric: str | None) -> str:
    return _MEASURED_AS.get(metric or "", metric or "")


class ClaimLabeller(FollowUp):
    """`routes` has one for each of the signal's claims, and `caveats` lead the result's notes."""

    def __init__(self, signal: Signal, routes: Sequence[Route], device: str, caveats: Sequence[str] = ()) -> None:
        self.signal, self.routes, self.device, self.caveats = signal, routes, device, caveats

    def conclude(self, result: Result) -> Iterator[Finding]:
        signal = self.signal
        claims = _labelled(result, signal, self.routes, self.device)
        yield Finding(result, "claims", claims)
        facts = ("issue", "baseline_commit", "commit", "baseline_version", "version")
        yield Finding(result, "signal", {name: getattr(signal, name) for name in facts if getattr(signal, name)})
        notes = [*self.caveats, *result.notes, *_measured_shifts(signal, claims), *about_signal(signal)]
        yield Finding(result, "notes", notes)


def about_signal(signal: Signal) -> list[str]:
    shifts = common_shifts([(claim, claim.delta) for claim in signal.claims if claim.delta is not None], "signal")
    return [*shifts, *signal.notes, *(f"Not read: {line}" for line in signal.unread)]


def _labelled(result: Result, signal: Signal, routes: Sequence[Route], device: str) -> list[TriagedClaim]:
    measured = {(comparison.metric, repr(sorted(comparison.case.items()))): comparison for comparison in result.main}
    entries = []
    for claim, route in zip(signal.claims, routes, strict=True):
        entry = TriagedClaim(test=claim.test, delta=claim.delta, metric=claim.metric, label="not run")
        if isinstance(route, str):
            entry.reason = route
        else:
            _label(entry, measured.get((route[0], repr(sorted(route[1].items())))))
            if entry.label != "not run":
                entry.reason = "; ".join(filter(None, [entry.reason, _unlike(claim, device)]))
        entries.append(entry)
    return entries


def _measured_shifts(signal: Signal, entries: list[TriagedClaim]) -> list[str]:
    # A line that did not clearly move still counts among all lines, or a few real changes would look universal.
    changes = [
        (claim, entry.measured.ratio - 1 if entry.measured.verdict in ("regressed", "improved") else 0)
        for claim, entry in zip(signal.claims, entries, strict=True)
        if entry.measured and entry.measured.ratio
    ]
    return common_shifts(changes, "measurements")


def is_elsewhere(claim: Claim, device: str) -> bool:
    return claim.device is not None and claim.device.partition(":")[0] != device


def _unlike(claim: Claim, device: str) -> str:
    if not is_elsewhere(claim, device):
        return ""
    where = f"measured on the {device.upper()}, not {str(claim.device).upper()}"
    there, here = (grid.implementation(claim.flags or "", where) for where in (str(claim.device), device))
    return f"{where}, so with the {here} code, not {there}" if claim.flags and here != there else where


def _label(entry: TriagedClaim, comparison: Comparison | None) -> None:
    if comparison is not None and comparison.failure:
        entry.reason = comparison.failure.cause
        return
    if comparison is not None and comparison.withheld and set(comparison.doubts) - {"unaudited", "few calls"}:
        entry.label, entry.reason = "inconclusive", comparison.alerts[0]
        return
    metric = comparison.metrics.get(measured_as(entry.metric)) if comparison else None
    if comparison is None or metric is None:
        entry.reason = "the budget ended first" if not (comparison and comparison.pairs) else "it could not be read"
        return
    entry.measured = metric
    worse, limit = (entry.delta or 0) > 0, 1 + comparison.margin
    size_is_out = rules_out(metric, 1 + (entry.delta or 0))
    if metric.verdict in ("regressed", "improved"):
        entry.label = "confirmed" if worse == (metric.verdict == "regressed") else "contradicted"
        entry.reason = "smaller than claimed" if size_is_out and entry.label == "confirmed" else ""
    # No need to know that nothing changed: it is enough that nothing changed the claimed way.
    elif metric.verdict == "unchanged" or rules_out(metric, limit if worse else 1 / limit):
        entry.label = "not reproduced"
    elif size_is_out:
        entry.label, entry.reason = "not reproduced", "the claimed size is ruled out, though not a smaller change"
    else:
        entry.label = "inconclusive"


def common_shifts(changes: Sequence[tuple[Claim, float]], source: str) -> list[str]:
    """Point out a metric that moves one way in at least half of all tests, and hardly ever the other."""
    by_metric: dict[str, list[float]] = defaultdict(list)
    for claim, delta in changes:
        by_metric[claim.metric or "one metric"].append(delta)
    tests = len({(c.model, c.mode, c.device, c.optimizer, c.flags) for c, _ in changes})
    notes = []
    for metric, deltas in by_metric.items():
        for word, same in (
            ("rises", sum(d > 0.05 for d in deltas)),
            ("falls", sum(d < -0.05 for d in deltas)),
        ):
            if same >= max(MIN_FOR_SHIFT, 0.9 * len(deltas), tests / 2):
                notes.append(
                    f"In the {source}, {metric} {word} in {same} of its {len(deltas)} lines. A shift that is nearly "
                    "everywhere suggests the environment (a driver, a CUDA release, the machine) and not the code."
                )
    return notes
