"""Add one result to another."""

from kit.model.result import Result


def merge(whole: Result, part: Result, cell: str | None) -> None:
    offset = len(whole.plan.steps)
    whole.plan.steps += part.plan.steps
    whole.plan.title = whole.plan.title or part.plan.title
    whole.plan.notes += [note for note in part.plan.notes if note not in whole.plan.notes[:100]]
    whole.plan.front = part.plan.front
    whole.plan.reported = whole.plan.reported or part.plan.reported
    whole.plan.from_ticket |= part.plan.from_ticket
    for comparison in part.comparisons:
        step = comparison.step + offset if comparison.step >= 0 else -1
        whole.comparisons.append(comparison.model_copy(update={"step": step, "cell": cell or comparison.cell}))
    whole.environments |= part.environments
    for name, sections in part.sections.items():
        suffix = f" ({cell})" if len(whole.cells) > 1 else ""
        whole.sections.setdefault(name, []).extend(s.model_copy(update={"title": s.title + suffix}) for s in sections)
    whole.hidden = sorted({*whole.hidden, *part.hidden})
    whole.earlier = whole.earlier or part.earlier
    whole.claims += part.claims
    whole.notes += [note for note in part.notes if note not in whole.notes[:100]]
    if part.bisect and not (whole.bisect and whole.bisect.first_bad):
        whole.bisect = part.bisect.model_copy(update={"cell": cell if len(whole.cells) > 1 else None})
