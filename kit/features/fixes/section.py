"""The answers to "Is it fixed" and "What to pin"."""

from kit.base.figures import METRIC_NAMES, interval, listed, times
from kit.model.comparison import Comparison, is_mostly_gone
from kit.model.findings import Newest
from kit.model.result import Result
from kit.report.answers.deciding import Answers
from kit.report.answers.fixes import FixAnswer, FixKind, Pin
from kit.report.view import SectionWriter
from kit.report.wording.naming import shortened, side_name
from kit.report.wording.questions import bounds


class FixSection(SectionWriter):
    def answers(self, answers: Answers) -> dict[str, str]:
        result, focus = answers.scope, answers.focus
        fixed = " ".join(_about_fix(result, answer) for answer in answers.fixes)
        if not fixed and focus and focus.newest:
            fixed = _about_newest(focus, focus.newest, side_name(result, focus, "baseline"))
        return {"Is it fixed": fixed} | ({"What to pin": _about_pin(answers.pin)} if answers.pin else {})


def _about_fix(result: Result, answer: FixAnswer) -> str:
    comparison, fix = answer.comparison, answer.comparison.fix
    assert fix is not None
    name = side_name(result, comparison, "candidate")
    good = shortened([name, side_name(result, comparison, "baseline")])[1]
    metric = METRIC_NAMES[comparison.metric]
    bounded = f"is {bounds(comparison)} {good}" if comparison.deciding.high else ""
    still = f"{times(comparison.ratio)} the {metric} of {good}"
    outputs = ", but its outputs differ" if comparison.outputs == "different" else ""
    outputs += ", and its outputs are right again" if answer.restores_outputs else ""
    match answer.kind:
        case FixKind.FIXED:
            return f"{'' if answer.follows_a_fix else 'Yes: '}{name} {bounded}{outputs}."
        case FixKind.PARTLY_FIXED:
            gone = f", with {fix.share:.0%} of the slowdown gone" if fix.share else ""
            return f"Partly: {name} still has {still}{gone}{outputs}."
        case FixKind.NOT_FIXED:
            return f"No: {name} has {still}."
        case FixKind.OUT_OF_MEMORY:
            return f"No: {name} runs out of memory."
        case FixKind.NEW_SLOWDOWN:
            return f"{name} has a slowdown of its own: {still}."
        case FixKind.OTHER_HARM:
            lead = "Partly" if fix.status == "partly fixed" else "Unknown"
            but = f" {bounded} in {metric}, but" if bounded else ""
            return f"{lead}: {name}{but} is worse in {METRIC_NAMES[answer.leading_metric]}."
        case FixKind.NOTHING_TO_FIX:
            return f"Unknown for {name}: {fix.bad} was not shown to be worse, so there was nothing to fix."
        case FixKind.BOUNDED:
            return f"Unknown for {name}, which {bounded}."
        case FixKind.UNKNOWN:
            return f"Unknown for {name}."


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
    figure = f"{times(newest.ratio)} the {METRIC_NAMES[comparison.metric]} of {good}"
    figure += f" ({interval(newest.low, newest.high)})" if newest.low and newest.high else ""
    figure += ", and other outputs" if newest.outputs == "different" else ""
    figure += f", but is worse in {listed([METRIC_NAMES[name] for name in newest.worse_in])}" if newest.worse_in else ""
    is_mostly_fixed = not newest.alerts and is_mostly_gone(newest.high, comparison.ratio)
    leads = {"fixed": "Yes", "partly fixed": "Partly", "not fixed": "No"}
    lead = leads.get(newest.status, "Mostly or wholly" if is_mostly_fixed else "Unknown")
    which = "the newest release" if newest.is_last else "the newest release that fits these sides"
    return " ".join([f"{lead}: {which}, {name}, has {figure}.", *newest.alerts[:1]])
