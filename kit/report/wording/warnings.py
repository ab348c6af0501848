"""A report's warnings, each with the rows that it is about."""

from kit.base.figures import clipped, count, listed
from kit.report.answers.deciding import Answers
from kit.report.wording import environment
from kit.report.wording.audience import Audience
from kit.report.wording.naming import row_names, shortened, side_name


def warnings(answers: Answers, audience: Audience) -> list[str]:
    """Return each warning once. Those that differ only in their figures are one warning."""
    by_shape: dict[str, list[tuple[str, str]]] = {}
    result = answers.result
    sweep = result.is_sweep
    main = result.main
    is_alone = len(answers.scope.main) == 1
    # A script's regions share its warnings.
    rows = zip(main, row_names(result, main), strict=True)
    names = {id(c): side_name(result, c, "candidate") if c.region and not sweep else row for c, row in rows}
    for comparison in main:
        # With several comparisons, the headline has room for only the kind of one alert.
        alerts = [] if is_alone else comparison.alerts
        for warning in alerts + comparison.warnings:
            is_about_side = comparison.baseline in warning or comparison.candidate in warning
            shape = warning if is_about_side and not sweep else "".join(filter(str.isalpha, warning))
            by_shape.setdefault(shape, []).append((names[id(comparison)], audience.told(comparison.remark(warning))))
    every, about = len(set(names.values())), _in_cases if sweep else _about
    own = []
    for alike in list(by_shape.values())[:12]:
        first, text = alike[0]
        is_shared = all(name == first or other == text for name, other in alike)
        whose = "" if is_shared else f" These figures are of “{clipped(first, 100)}”."
        own.append(about(text, [name for name, _ in alike], every) + whose)
    return own + [audience.told(warning) for warning in environment.warnings(result)]


def _about(warning: str, names: list[str], every: int) -> str:
    """Say which rows a warning is about, unless that is all of them, or it says so itself."""
    own = list(dict.fromkeys(names))
    says_so = all(name.replace(" ", "==") in warning or name in warning for name in own)
    return warning if len(own) == every or says_so else f"{listed(shortened(own))}: {warning}"


def _in_cases(warning: str, names: list[str], every: int) -> str:
    if len(set(names)) == every:
        return warning
    others = f" and {count(len(names) - 1, 'other case')}" if names[1:] else ""
    return f"For “{clipped(names[0], 100)}”{others}: {warning}"
