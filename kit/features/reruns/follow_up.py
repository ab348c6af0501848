"""Keep the earlier run's figures in the new result, so that its report can show both."""

from collections.abc import Iterator

from kit.base.figures import short_version
from kit.model.comparison import SIDES, Comparison
from kit.model.result import EarlierRow, EarlierRun, Result
from kit.pipeline.features import FollowUp
from kit.pipeline.run import Finding
from kit.report.answers.states import state
from kit.report.wording.naming import row_names


class RerunFollowUp(FollowUp):
    def __init__(self, earlier: Result) -> None:
        self.earlier = earlier
        self.names = row_names(earlier, earlier.main, names_leads=False)

    def conclude(self, result: Result) -> Iterator[Finding]:
        earlier, rows = self.earlier, []
        differences: list[str] = []
        now = {self._key(comparison): comparison for comparison in result.main}
        for name, old in zip(self.names, earlier.main, strict=True):
            new = now.get(self._key(old))
            kept = {field: getattr(old, field) for field in ("metric", "outputs")}
            rows.append(
                EarlierRow(name=name, state=state(old), figures=old.deciding, key=new.key if new else None, **kept)
            )
            differences += self._differences(old, new, result) if new else []
        first_bad = earlier.bisect.first_bad if earlier.bisect else None
        run = EarlierRun(
            started=earlier.started,
            machine=earlier.machine,
            rows=rows,
            first_bad=first_bad and short_version(first_bad),
            differences=list(dict.fromkeys(differences)),
        )
        yield Finding(result, "earlier", run)

    def _key(self, comparison: Comparison) -> str:
        step = self.earlier.step_of(comparison)
        case = comparison.case | (step.elsewhere if step else {})
        return repr((comparison.step, comparison.baseline, comparison.candidate, sorted(case.items())))

    def _differences(self, old: Comparison, new: Comparison, result: Result) -> Iterator[str]:
        """Compare what was installed with what the report records."""
        if old.has_run and new.has_run and old.device != new.device:
            yield f"the device {new.device} for {old.device}"
        for which in (which for which in SIDES if which in old.environments and which in new.environments):
            was, now = self.earlier.environments[old.environments[which]], result.environments[new.environments[which]]
            if was.python != now.python:
                yield f"Python {now.python} for {was.python}"
            # Of the reporter's own environment, only what the workload needs is installed.
            for name in sorted({*now.packages, *(was.packages if was.kind == "built" else was.shared)}):
                before, after = was.packages.get(name), now.packages.get(name)
                if before != after:
                    yield f"{name} {after} for {before}" if before and after else f"{'also' if after else 'no'} {name}"
