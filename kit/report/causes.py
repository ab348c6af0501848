"""Why, in words that match the evidence: only what was undone and measured again is called the cause."""

from kit.base.figures import METRIC_NAMES, count, interval, listed, span, times
from kit.model.comparison import Comparison
from kit.model.findings import Change, Newest, Proof
from kit.model.result import Result
from kit.model.section import Table
from kit.report.naming import side_name

MAX_NAMED = 4


def cause(result: Result, comparison: Comparison) -> str:
    found, proof = comparison.explanation, comparison.proof
    if proof and proof.status in ("proven", "partial"):
        return " ".join(filter(None, [_shown(result, comparison, proof), *_how(comparison, proof)]))
    profile = " ".join([found.summary, *found.differences[:3]]) if found else ""
    if proof or comparison.suspects:
        profile = f"Not proven. {profile} {_not_shown(proof)}".strip()
    crowd = comparison.oversubscription
    # One process with a few idle helper threads is only worth a word if they turned out to matter.
    if crowd is None or (crowd.ranks == 1 and crowd.is_cause is False):
        return profile
    capped = next(c for c in result.comparisons if c.key == crowd.capped and c.cell == comparison.cell)
    load = f"{count(crowd.ranks, 'rank')} × {crowd.threads} threads share {count(crowd.cores, 'core')}"
    trial = f"With {count(crowd.cap, 'thread')} each, the ratio is {times(capped.ratio)} ({span(capped.deciding)})"
    if crowd.is_cause:
        return f"Thread oversubscription: {load}. {trial}, so the slowdown goes. Set OMP_NUM_THREADS={crowd.cap}."
    verdict = "so that is not the whole cause" if crowd.is_cause is False else "which settles nothing"
    return f"{profile} Also, {load}. {trial}, {verdict}.".strip()


def _how(comparison: Comparison, proof: Proof) -> list[str]:
    """A change on the costly path is explained by what it calls. One that acts from afar, by what it makes differ."""
    if not (comparison.explanation and proof.patch):
        return []
    is_on_path = len(proof.changes) <= MAX_NAMED and any(each.name in proof.undone for each in comparison.suspects)
    return [comparison.explanation.inner] if is_on_path else comparison.explanation.differences[:2]


def _shown(result: Result, comparison: Comparison, proof: Proof) -> str:
    causes, undoing = (listed([words(change) for change in proof.changes], 5) for words in (_as_cause, _as_undoing))
    harm = "slowdown" if comparison.deciding.unit == "s" else "rise"
    good = side_name(result, comparison, "baseline")
    left = f"{times(proof.ratio)} the {METRIC_NAMES[comparison.metric]} of {good}"
    left += f" ({interval(proof.low, proof.high)})" if proof.low and proof.high else ""
    restores = " and restores the outputs" if proof.outputs == "same" and comparison.outputs == "different" else ""
    if len(proof.changes) > MAX_NAMED:
        packages = listed(list(dict.fromkeys(change.package for change in proof.changes)))
        causes, undoing = (
            f"among {len(proof.changes)} changes in {packages}, which were not told apart",
            "undoing them all",
        )
    if proof.status == "partial":
        effect = f"removes {proof.share:.0%} of the {harm}{restores}, which leaves {left}"
        return f"Part of the cause is {causes}. {_opening(undoing)} {effect}."
    if proof.either:
        effect = f"Undoing either one removes the {harm}{restores}; the first leaves {left}"
        return f"The cause is {causes}, together. {effect}."
    return f"The cause is {causes}. {_opening(undoing)} removes the {harm}{restores}: that copy has {left}."


def _opening(text: str) -> str:
    return text[0].upper() + text[1:]


def _as_cause(change: Change) -> str:
    if change.file:
        return f"a change to {change.name}" + (f" in {change.package}" if change.package else "")
    if change.was and change.now:
        return f"the change of {change.name} from {change.was} to {change.now}"
    return f"that {change.name} is {'gone' if change.was else 'now installed'}"


def _as_undoing(change: Change) -> str:
    if not change.file:
        return f"installing {change.name} {change.was}" if change.was else f"removing {change.name}"
    if len(change.lines) == 1:
        return f"putting back one line ({change.file}:{change.lines[0]})"
    where = f"{change.file}:{change.lines[0]}–{change.lines[-1]}" if change.lines else change.file
    return f"putting back its old code ({where})"


def _not_shown(proof: Proof | None) -> str:
    if proof and proof.status == "refuted":
        return f"Undoing {listed(proof.undone)} did not help."
    return proof.reason if proof else ""


def attempts(proof: Proof) -> Table:
    rows = [
        [
            listed(each.undone, 4) + (f"\nProves nothing, as {each.void[:200]}" if each.void else ""),
            times(each.ratio),
            span(each),
        ]
        for each in proof.attempts
    ]
    return Table(columns={"Undone in a copy": "text", "Over the baseline": "figure", "Interval": "figure"}, rows=rows)


def about_newest(comparison: Comparison, newest: Newest, good: str) -> str:
    name = f"{newest.package} {newest.version}"
    if newest.reason:
        unmeasured = f"The newest release, {name}, was not measured. " if newest.version else ""
        return f"Unknown. {unmeasured}{newest.reason.rstrip('.')}."
    if newest.high is None and newest.status == "not fixed":
        return f"No: {name} is the newest release."
    figure = f"{times(newest.ratio)} the {METRIC_NAMES[comparison.metric]} of {good}"
    figure += f" ({interval(newest.low, newest.high)})" if newest.low and newest.high else ""
    figure += ", and other outputs" if newest.outputs == "different" else ""
    figure += f", but is worse in {listed([METRIC_NAMES[name] for name in newest.worse_in])}" if newest.worse_in else ""
    is_mostly_gone = not newest.alerts and newest.high is not None and newest.high**2 < (comparison.ratio or 1)
    leads = {"fixed": "Yes", "partly fixed": "Partly", "not fixed": "No"}
    lead = leads.get(newest.status, "Mostly or wholly" if is_mostly_gone else "Unknown")
    which = "the newest release" if newest.is_last else "the newest release that fits these sides"
    return " ".join([f"{lead}: {which}, {name}, has {figure}.", *newest.alerts[:1]])
