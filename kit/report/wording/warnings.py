"""A report's warnings, each with the rows that it is about."""

from kit.base.figures import count, listed
from kit.report.answers.deciding import Answers
from kit.report.wording import environment
from kit.report.wording.naming import row_names, shortened, side_name, value_text


def warnings(answers: Answers) -> list[str]:
    """Return each warning once. Those that differ only in their figures are one warning."""
    by_shape: dict[str, tuple[str, list[str]]] = {}
    result = answers.result
    sweep = result.is_sweep
    main = result.main
    is_alone = len(answers.scope.main) == 1
    rows = row_names(result, main)
    # A script's regions share its warnings.
    names = {id(c): side_name(result, c, "candidate") if c.region else row for c, row in zip(main, rows, strict=True)}
    for comparison in main:
        case = ", ".join(map(value_text, comparison.case.values()))
        # With several comparisons, the headline has room for only the kind of one alert.
        alerts = [] if is_alone else comparison.alerts
        for warning in alerts + comparison.warnings:
            is_about_side = comparison.baseline in warning or comparison.candidate in warning
            shape = warning if is_about_side and not sweep else "".join(filter(str.isalpha, warning))
            by_shape.setdefault(shape, (warning, []))[1].append(case if sweep else names[id(comparison)])
    every = len(set(names.values()))
    own = [text + _seen_in(seen) if sweep else _about(text, seen, every) for text, seen in list(by_shape.values())[:12]]
    return own + environment.warnings(result)


def _about(warning: str, names: list[str], every: int) -> str:
    """Say which rows a warning is about, unless that is all of them, or it says so itself."""
    own = list(dict.fromkeys(names))
    says_so = all(name.replace(" ", "==") in warning or name in warning for name in own)
    return warning if len(own) == every or says_so else f"{listed(shortened(own))}: {warning}"


def _seen_in(cases: list[str]) -> str:
    return f" Seen in {count(len(cases), 'case')}{', such as' if cases[1:] else ':'} {cases[0][:100]}."
