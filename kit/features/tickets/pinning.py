"""Hold the other packages at the versions of the reporter's environment, as far as both sides allow.

A version is used if a side installs that package anyway, or if the package under test lists it as optional. The host's
torch is kept.
"""

import contextlib
import re
from collections.abc import Mapping

from packaging.requirements import InvalidRequirement, Requirement

from kit.base.errors import InputError
from kit.base.figures import listed
from kit.envs import host
from kit.envs.prepared import Prepared, SideError, Sides
from kit.inputs.sides import name_of
from kit.model.plan import Step
from kit.pipeline.environments import Environments
from kit.pipeline.requirements import adding

# Extras for working on a package, and not for using it.
_FOR_DEVELOPERS = re.compile(r"dev|test|doc|lint|quality|build|typ(e|ing)|maint|all|examples|benchmark")


def pins_that_fit(
    step: Step, plain: Sides, dump: Mapping[str, str], environments: Environments
) -> tuple[list[str], list[str]]:
    """Return the requirements to add to a step whose sides are `plain`, and notes on them."""
    records = [side.record for side in plain.values()]
    present = {name for record in records for name in record.packages}
    fixed = {name for record in records for name in (*record.named, *record.borrowed)}
    fixed |= {name for name in dump for word in step.settings.requirements if re.match(rf"{name}[=<>~!]", word)}
    pinned = {name for name in dump if name in present | _optional(plain["candidate"])} - fixed
    # An optional dependency can change what a library does just by being there, whichever its version.
    loose: set[str] = set()
    wanted = set(pinned)
    while lines := sorted([*(f"{name}=={dump[name]}" for name in pinned), *(loose - present)]):
        unfit = _unfit(adding(step, lines), plain, pinned | loose, environments)
        if not unfit:
            break
        pinned, loose = pinned - unfit, (loose - unfit) | (pinned & unfit)
    notes = [f"From the reporter's environment: {listed(lines, 30)}."] if lines else []
    if unmet := sorted((wanted - pinned) | (fixed & dump.keys() & set(host.TORCH))):
        others = listed([f"{name} {dump[name]}" for name in unmet], 30)
        notes.append(f"The reporter had {others}. Here another version is used, to fit both sides or this machine.")
    return lines, notes


def _unfit(step: Step, plain: Sides, names: set[str], environments: Environments) -> set[str]:
    try:
        prepared = environments.prepare(step)
    except (InputError, SideError) as error:
        return {name for name in names if re.search(rf"(?<![\w-]){re.escape(name)}\b", str(error))} or names
    forced = {name for which, side in prepared.items() for name in side.record.overridden}
    forced -= {name for side in plain.values() for name in side.record.overridden}
    return (forced & names or names) if forced else set()


def _optional(side: Prepared) -> set[str]:
    """Return what the packages under test say that they can make use of."""
    installed = host.distributions(side.search_path)
    optional = set()
    for line in (line for name in side.record.named for line in installed[name].requires or []):
        with contextlib.suppress(InvalidRequirement):
            extra = re.search(r"extra == ['\"](.*?)['\"]", line)
            if extra and not _FOR_DEVELOPERS.search(extra[1]):
                optional.add(name_of(Requirement(line)))
    return optional
