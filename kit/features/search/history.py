"""The releases or commits that lie between two sides."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from kit.base.errors import InputError
from kit.envs.checkouts import commit_of, git
from kit.envs.indexes import Indexes
from kit.envs.releases import check_exists, releases
from kit.inputs import sides
from kit.inputs.sides import Checkout
from kit.model.plan import Step
from kit.model.side import Side


@dataclass(frozen=True)
class Revision:
    version: str
    side: Side
    yanked: bool = False


@dataclass(frozen=True)
class History:
    """From the good end to the bad end, both included."""

    package: str
    revisions: list[Revision]
    backwards: bool
    checkout: Path | None = None

    def commit(self, version: str, search_path: list[str]) -> str | None:
        """Describe a commit, or find the one that a build such as torch's records."""
        if self.checkout:
            return git(self.checkout, "show", "--no-patch", "--format=%H %s", version)
        for folder in search_path:
            file = Path(folder, self.package.replace("-", "_"), "version.py")
            if file.is_file() and (match := re.search(r"git_(?:version|revision)\b.*?(\w{40})", file.read_text())):
                return match[1]
        return None


def inside_merge(history: History, good: Revision, bad: Revision) -> list[Revision]:
    """If the later of two neighbours is a merge, return the commits that it brought in, from the good one on."""
    if history.checkout is None:
        return []
    folder, is_forward = history.checkout, good.version in git(history.checkout, "rev-parse", f"{bad.version}^@")
    older, newer = (good.version, bad.version) if is_forward else (bad.version, good.version)
    others = [parent for parent in git(folder, "rev-parse", f"{newer}^@").split() if parent != older]
    if not others:
        return []
    commits = git(folder, "rev-list", "--first-parent", "--reverse", others[0], f"^{older}").split()

    def revision(commit: str) -> Revision:
        side = Side(good.side.spec.replace(good.version, commit), f"{history.package}@{commit[:10]}", good.side.params)
        return Revision(commit, side)

    return [revision(commit) for commit in (commits if is_forward else commits[::-1])]


def _differing(step: Step) -> tuple[list[str], list[str]]:
    good, bad = sides.split(step.baseline.spec), sides.split(step.candidate.spec)
    return [word for word in good if word not in bad], [word for word in bad if word not in good]


def has_one(step: Step) -> bool:
    """Say whether the sides differ in just one package's release, or one checkout's revision."""
    only_good, only_bad = _differing(step)
    if len(only_good) != 1 or len(only_bad) != 1:
        return False
    old, new = sides.parse(shlex.join(only_good)), sides.parse(shlex.join(only_bad))
    if old.checkouts and new.checkouts:
        return old.checkouts[0].path.resolve() == new.checkouts[0].path.resolve()
    return bool(old.requirements) and list(map(sides.name_of, old.requirements)) == list(
        map(sides.name_of, new.requirements)
    )


def between(step: Step, indexes: Indexes) -> History:
    good, (only_good, only_bad) = sides.split(step.baseline.spec), _differing(step)
    old, new = sides.parse(shlex.join(only_good)), sides.parse(shlex.join(only_bad))

    def side(word: str, label: str) -> Side:
        spec = shlex.join(word if own == only_good[0] else own for own in good)
        return Side(spec, label, step.baseline.params)

    if old.checkouts:
        path = old.checkouts[0].path
        commits, backwards = _commits(old.checkouts[0], new.checkouts[0])
        name = path.resolve().name
        return History(name, [Revision(c, side(f"{path}@{c}", f"{name}@{c[:10]}")) for c in commits], backwards, path)
    wanted = [sides.exact_version(words.requirements[0]) for words in (old, new)]
    if not (wanted[0] and wanted[1]):
        raise InputError(
            f"Cannot search between {only_good[0]} and {only_bad[0]}. "
            "Give two releases of one package, or two revisions of one checkout."
        )
    package, prefix = old.requirements[0].name, only_good[0].partition("==")[0]
    versions = _releases(package, wanted[0], wanted[1], step, indexes)
    revisions = [Revision(str(v), side(f"{prefix}=={v}", f"{package}=={v}"), yanked) for v, yanked in versions]
    return History(package, revisions, backwards=versions[0][0] > versions[-1][0])


def _releases(package: str, good: str, bad: str, step: Step, indexes: Indexes) -> list[tuple[Version, bool]]:
    offered = releases(package, indexes)
    # torch has a build for each accelerator, and the search keeps to the one that was typed.
    local = good.partition("+")[2]
    yanked: dict[Version, bool] = {}
    for release in offered:
        if not local or release.version.local == local:
            version = release.version if local else Version(release.version.public)
            yanked[version] = yanked.get(version, True) and release.yanked
    ends = []
    for wanted in (good, bad):
        check_exists(package, wanted, offered)
        matching = list(SpecifierSet(f"=={wanted}").filter(yanked)) or [Version(wanted)]
        ends.append(max(matching, key=lambda version: (not yanked.get(version), version)))
    if ends[0] == ends[1]:
        raise InputError(f"Both ends are {package} {ends[0]}, so there is nothing to search.")
    previews = bool(step.settings.index) or any(end.is_prerelease for end in ends)
    inside = [v for v in sorted(yanked) if min(ends) < v < max(ends) and (previews or not v.is_prerelease)]
    ordered = [(version, yanked[version]) for version in (inside if ends[0] < ends[1] else inside[::-1])]
    return [(ends[0], False), *ordered, (ends[1], False)]


def _commits(good: Checkout, bad: Checkout) -> tuple[list[str], bool]:
    if good.revision is None or bad.revision is None:
        raise InputError(f"Give both ends a revision, as in {good.path.name}@HEAD.")
    start, end = commit_of(good), commit_of(bad)
    if start == end:
        raise InputError(f"{good.revision} and {bad.revision} are the same commit, so there is nothing to search.")
    for older, newer in ((start, end), (end, start)):
        if chain := _chain(good.path, older, newer):
            return (chain, False) if older == start else (chain[::-1], True)
    raise InputError(f"Neither of {good.revision} and {bad.revision} is an ancestor of the other.")


def _chain(folder: Path, older: str, newer: str) -> list[str]:
    """Return one line of descent, keeping to first parents wherever they lead back to `older`."""
    listed = git(folder, "rev-list", "--ancestry-path", "--parents", f"{older}..{newer}").splitlines()
    parents = {line.split()[0]: line.split()[1:] for line in listed}
    chain = [newer] if parents else []
    while chain and chain[-1] != older:
        chain.append(next(parent for parent in parents[chain[-1]] if parent in parents or parent == older))
    return chain[::-1]
