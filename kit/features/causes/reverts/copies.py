"""Measure a copy of the bad side with some files or packages reverted.

The copy is an environment made of links. Folders on the way to an edited file are its own, so nothing is written into
the host or into uv's cache.
"""

import math
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from kit.base import places
from kit.base.figures import times
from kit.engine.judge.fix_status import MAX_LEFT_RATIO
from kit.engine.stopping import has_pair
from kit.envs import copies
from kit.envs.prepared import Prepared
from kit.features.causes.reverts.extensions import Extension
from kit.model.comparison import Comparison
from kit.pipeline.fix_trials import FixTrials, Outcome, Rigour


def measure_copy(
    trials: FixTrials,
    files: Mapping[str, str],
    packages: Collection[str],
    extensions: Collection[Extension],
    rigour: Rigour,
) -> Outcome:
    """The copy has these texts for its files, and the good side's builds of these packages and compiled modules."""
    good, bad = trials.sides["baseline"], trials.sides["candidate"]
    with tempfile.TemporaryDirectory(dir=places.cache_folder("copies")) as folder:
        copy = copies.altered(bad, files, packages, good, Path(folder))
        for extension in extensions:
            copies.swap_library(copy, extension.file, good, extension.package, extension.old_file)
        # The load that could hide a slowdown in the copy did not hide it in the bad side.
        outcome = trials.try_fix(trials.step, {"baseline": good, "candidate": copy}, rigour, forgiven=["load"])
        comparison = outcome.comparison
        if not outcome.invalid and _is_too_quick(comparison):
            why = f"it has {times(comparison.ratio)} the good side's figure, so it may not have done the work"
            return outcome._replace(invalid=why)
        if outcome.helps and comparison.outputs == "different" and not _agrees_with_bad(trials, copy):
            return outcome._replace(invalid=f"its outputs match neither side: {comparison.outputs_detail}")
        return outcome


def _is_too_quick(copy: Comparison) -> bool:
    """Reverting a change brings back the good side's cost. A copy that has much less may have lost work too.

    Without outputs to show that the work was done, any gain that is beyond doubt is too much.
    """
    is_surely_less = (copy.deciding.high or math.inf) < 1 / (1 + copy.margin)
    return (copy.ratio or 1) < 1 / max(MAX_LEFT_RATIO, 1 + copy.margin) or (copy.outputs != "same" and is_surely_less)


def _agrees_with_bad(trials: FixTrials, copy: Prepared) -> bool:
    if trials.bad.outputs != "different":
        return False
    against_bad = trials.measure(trials.step, {"baseline": trials.sides["candidate"], "candidate": copy}, has_pair)
    return against_bad.outputs == "same"
