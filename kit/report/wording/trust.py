"""The answer to "Trust": what the figures rest on, and what speaks against them."""

from kit.base.figures import count, listed
from kit.model.comparison import Comparison
from kit.model.result import Result
from kit.report.wording.environment import device_name

_PAIR = "A pair is one new process for each side, measured back to back."
_LOOP = "A plain loop is the workload called again and again in one new process."


def trust(result: Result, focus: Comparison, warnings: int) -> str:
    measured = [comparison for comparison in result.main if comparison.pairs]
    if not measured:
        return ""
    return f"{_doubts(result, focus, measured, warnings)} {_basis(focus, measured)}"


def _doubts(result: Result, focus: Comparison, measured: list[Comparison], warnings: int) -> str:
    reasons = ["the run stopped early"] * (not result.complete)
    if any(comparison.load for comparison in measured):
        reasons.append("the machine was busy")
    if doubted := [comparison for comparison in measured if comparison.alerts]:
        where = f" of {count(len(doubted), 'row')}" if measured[1:] else ""
        reasons.append(f"the figures{where} are in doubt")
    if thin := [c for c in measured if c.verdict == "inconclusive" and c.ratio and not c.deciding.high]:
        where = f" for {count(len(thin), 'row')}" if measured[1:] else ""
        reasons.append(f"too few pairs were measured{where}")
    if warnings:
        reasons.append(f"there {'is' if warnings == 1 else 'are'} {count(warnings, 'warning')} below")
    if not reasons:
        return "The run raised no warnings."
    stands = focus.verdict == "regressed" and focus.load and not (focus.alerts or result.is_sweep)
    return f"Take care: {listed(reasons, 5)}." + " The regression still stands out from the noise." * bool(stands)


def _basis(focus: Comparison, measured: list[Comparison]) -> str:
    devices = listed(list(dict.fromkeys(map(device_name, measured))))
    return f"It ran on the {devices}. {_LOOP if focus.deciding.plain else _PAIR}"
