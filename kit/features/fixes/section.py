"""The answers to "Is it fixed" and "What to pin"."""

from kit.base.figures import METRIC_NAMES, Bounded, amount, count, interval, listed, times
from kit.model.comparison import Comparison, Metric
from kit.model.findings import Newest
from kit.model.result import Result, Upgrade
from kit.report.answers.deciding import Answers
from kit.report.answers.fixes import FixAnswer, FixKind, Pin, looks_fixed
from kit.report.view import SectionWriter
from kit.report.wording.naming import shortened, side_name


class FixSection(SectionWriter):
    def answers(self, answers: Answers) -> dict[str, str]:
        result, focus = answers.scope, answers.focus
        alike: dict[tuple[FixKind, str], list[FixAnswer]] = {}
        for answer in answers.fixes:
            alike.setdefault((answer.kind, _outputs(answer)), []).append(answer)
        fixed = " ".join(_about_fixes(result, group) for group in alike.values())
        if not fixed and focus and focus.newest:
            fixed = _about_newest(focus, focus.newest, side_name(result, focus, "baseline"))
        elif not fixed and focus and focus.verdict == "regressed" and result.complete:
            # Until the run is complete, a later release may yet be measured.
            fixed = _unasked(release) if (release := result.release_of(focus)) else ""
        return {"Is it fixed": fixed} | ({"What to pin": _about_pin(answers.pin)} if answers.pin else {})


def _about_fixes(result: Result, alike: list[FixAnswer]) -> str:
    """The table has each one's figures, so only the first gets a sentence."""
    names = shortened([side_name(result, answer.comparison, "candidate") for answer in alike])
    return _about_fix(result, alike[0]) + f" The answer is the same for {listed(names[1:], 5)}." * (len(alike) > 1)


def _outputs(answer: FixAnswer) -> str:
    if answer.comparison.outputs == "different":
        return ", but its outputs differ"
    return ", and its outputs are right again" if answer.restores_outputs else ""


def _figure(estimate: Bounded, metric: str, good: str) -> str:
    if metric == "growth" and isinstance(estimate, Metric):
        new, old = (amount(kept, estimate.unit) for kept in (estimate.candidate, estimate.baseline))
        return f"{new} kept per call, against {old} on {good}"
    figure = f"{times(estimate.ratio)} the {METRIC_NAMES[metric]} of {good}"
    return figure + (f" ({interval(estimate.low, estimate.high)})" if estimate.low and estimate.high else "")


def _about_fix(result: Result, answer: FixAnswer) -> str:
    comparison, fix = answer.comparison, answer.comparison.fix
    assert fix is not None
    name = side_name(result, comparison, "candidate")
    good = shortened([name, side_name(result, comparison, "baseline")])[1]
    figure, outputs = _figure(comparison.deciding, comparison.metric, good), _outputs(answer)
    match answer.kind:
        case FixKind.FIXED:
            return f"{'' if answer.follows_a_fix else 'Yes: '}{name} is back at {figure}{outputs}."
        case FixKind.PARTLY_FIXED:
            gone = f", with {fix.share:.0%} of the slowdown gone" if fix.share else ""
            return f"Partly: {name} still has {figure}{gone}{outputs}."
        case FixKind.NOT_FIXED:
            return f"No: {name} has {figure}."
        case FixKind.OUT_OF_MEMORY:
            return f"No: {name} runs out of memory."
        case FixKind.NEW_SLOWDOWN:
            return f"{name} has a slowdown of its own: {figure}."
        case FixKind.OTHER_HARM:
            lead = "Partly" if fix.status == "partly fixed" else "Unknown"
            but = f" has {figure}, but" if comparison.deciding.high else ""
            return f"{lead}: {name}{but} is worse in {METRIC_NAMES[answer.leading_metric]}."
        case FixKind.NOTHING_TO_FIX:
            return f"Unknown for {name}: {fix.bad} was not shown to be worse, so there was nothing to fix."
        case FixKind.BOUNDED:
            return f"Not confirmed for {name}, which has {figure}."
        case FixKind.UNKNOWN if comparison.verdict == "failed":
            return f"Unknown for {name}, which could not be run."
        case FixKind.UNKNOWN if comparison.alerts:
            return f"Unknown for {name}, because of the alert about it."
        case FixKind.UNKNOWN:
            return f"Unknown for {name}: it got {count(comparison.deciding.pairs, 'pair')}, too few to tell."


def _unasked(release: Upgrade) -> str:
    if release.is_backwards:
        return f"Yes: the good side, {release.package} {release.old}, is the newer release."
    return "Unknown: no later release was measured."


def _about_pin(pin: Pin) -> str:
    if not pin.avoid:
        return f"Pin {pin.package}=={pin.version}: no later release measured here is shown to be sound."
    return f"Pin {pin.package}=={pin.version}, and avoid {listed(pin.avoid, 6)}."


def _about_newest(comparison: Comparison, newest: Newest, good: str) -> str:
    name = f"{newest.package} {newest.version}"
    if newest.reason:
        unmeasured = f"The newest release, {name}, was not measured. " if newest.version else ""
        return f"Unknown. {unmeasured}{newest.reason.rstrip('.')}."
    if newest.high is None and newest.status == "not fixed":
        return f"No: {name} is the newest release."
    figure = _figure(newest, comparison.metric, good)
    figure += ", and other outputs" if newest.outputs == "different" else ""
    if worse := listed([METRIC_NAMES[name] for name in newest.worse_in]):
        figure += f", {'and' if newest.status == 'not fixed' else 'but'} is worse in {worse}"
    leads = {"fixed": "Yes", "partly fixed": "Partly", "not fixed": "No"}
    lead = leads.get(
        newest.status, "It looks so, but is not confirmed" if looks_fixed(newest, comparison) else "Unknown"
    )
    which = "the newest release" if newest.is_last else "the newest release that installs in this environment"
    return " ".join([f"{lead}: {which}, {name}, has {figure}.", *newest.alerts[:1]])
