"""The one status that a comparison has, wherever it is shown."""

from kit.model.comparison import Comparison


def state(comparison: Comparison, fix_status: str = "") -> str:
    """Return the verdict, or a word that says more."""
    if comparison.failure and comparison.failure.kind == "unsupported":
        return "unsupported"
    if fix_status in ("fixed", "partly fixed") and comparison.verdict != "improved":
        return fix_status
    if comparison.verdict != "inconclusive":
        return comparison.verdict
    if seems_better(comparison):
        return "seems faster" if comparison.deciding.unit == "s" else "seems smaller"
    return "inconclusive" if comparison.has_run or comparison.ratio else "not measured"


def seems_better(comparison: Comparison) -> bool:
    """Say whether the whole interval is below 1, though not below the margin, and nothing speaks against that."""
    is_doubted = comparison.alerts or comparison.withheld or comparison.seems_worse or comparison.also_regressed
    is_below = comparison.metric != "growth" and (comparison.deciding.high or 1) < 1
    return comparison.verdict == "inconclusive" and is_below and not is_doubted
