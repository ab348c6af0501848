"""What to try when a side fails in its environment."""

import contextlib
import importlib.metadata

from packaging.version import Version

from kit.base.errors import KitError
from kit.envs.preparing import Prepared
from kit.envs.releases import releases
from kit.envs.uv import Indexes
from kit.model.comparison import Failure, Which
from kit.model.front import spell
from kit.model.plan import Step


def advise(failure: Failure, step: Step, prepared: dict[Which, Prepared]) -> str:
    side = prepared.get(failure.side) if failure.side else None
    if side is None or side.record.kind != "built" or failure.kind not in ("error", "crash"):
        return ""
    missing = failure.missing_module or ""
    if missing in step.workload.modules():
        package = importlib.metadata.packages_distributions().get(missing, [missing])[0].replace(".", "-")
        return f"A side has only what it names. Add {spell('requirements', [package])}."
    if step.settings.as_of or not (failure.in_library or failure.kind == "crash"):
        return ""
    # One date serves both sides, so it cannot be before the newer of them.
    dates = [date for each in prepared.values() for date in _release_dates(each, step)]
    if not dates:
        return ""
    as_of = spell("as_of", max(dates))
    keep = f" Add {spell('borrow', ['torch'])} to keep the host's torch." if "torch" in side.record.borrowed else ""
    return f"Old code can break on today's dependencies. Try {as_of}, when the newer side came out.{keep}"


def _release_dates(side: Prepared, step: Step) -> list[str]:
    dates = []
    for name in set(side.record.named) - side.record.sources.keys():
        with contextlib.suppress(KitError):
            wanted = Version(side.record.packages[name])
            dates += [r.date for r in releases(name, Indexes.of(step.settings)) if r.version == wanted and r.date]
    return dates
