"""Choose the search that fits two ends: along one package's history, or among many packages."""

from collections.abc import Iterator

from kit.features.search import history
from kit.features.search.packages import PackageSearch, Profile, check_ends
from kit.features.search.revisions import RevisionSearch
from kit.model.findings import Bisection
from kit.model.plan import Step
from kit.pipeline.environments import Environments
from kit.pipeline.run import Finding, Measured, Run


def with_exact_ends(step: Step, environments: Environments) -> Step:
    """The ends are not explained, since the two neighbours that the search finds will be."""
    step = step.model_copy(update={"depth": "outputs"})
    if not history.has_one(step):
        check_ends(step, environments)
        return step
    good, *_, bad = history.between(step, environments.indexes(step)).revisions
    return step.model_copy(update={"baseline": good.side, "candidate": bad.side})


def bisect(run: Run, ends: Measured, profile: Profile | None) -> Iterator[Finding]:
    """The bisection is stored first and then filled in, so that an interrupt keeps the points so far."""
    step = run.result.plan.steps[ends.step.index].model_copy(update={"bisect": False})
    run.end_step()
    search: RevisionSearch | PackageSearch
    if history.has_one(step):
        between = history.between(step, run.environments.indexes(step))
        search = RevisionSearch(run, step, between, Bisection(package=between.package, fixed=between.backwards))
    else:
        search = PackageSearch(run, step, profile)
    yield Finding(run.result, "bisect", search.bisection)
    search.search(ends.comparison)
