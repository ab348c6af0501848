"""The package changes between two environments, and which of them can only be made together."""

from collections.abc import Collection

from packaging.requirements import Requirement

from kit.envs import host
from kit.envs.prepared import Prepared
from kit.inputs.sides import name_of

# A package, and one that it requires and does not have in a release that fits.
Breach = tuple[str, str]


class Changes:
    def __init__(self, good: Prepared, bad: Prepared) -> None:
        self.old, self.new = host.distributions(good.search_path), host.distributions(bad.search_path)
        every = sorted({*self.old, *self.new})
        self.names = [name for name in every if _build(self.old.get(name)) != _build(self.new.get(name))]
        # Both environments run, whatever their packages declare.
        self._tolerated = _breaches(self.old) | _breaches(self.new)

    def modules(self, name: str) -> set[str]:
        return {module for side in (self.old, self.new) if name in side for module in host.top_modules(side[name])}

    def providing(self, modules: set[str]) -> set[str]:
        """Return the packages, changed or not, that any of these top-level modules belongs to."""
        return {name for name in {*self.old, *self.new} if self.modules(name) & modules}

    def installable(self, names: Collection[str], used: Collection[str]) -> frozenset[str]:
        """Return these changes with all that they force. Only the packages in `used` have a say."""
        taken = set(names)
        while True:
            mix = {name: dist for name, dist in self.old.items() if name not in taken}
            mix |= {name: dist for name, dist in self.new.items() if name in taken}
            breaches = [pair for pair in _breaches(mix) - self._tolerated if pair[0] in used or pair[0] in taken]
            forced = {name for pair in breaches for name in pair if name in self.names} - taken
            if not forced:
                return frozenset(taken)
            taken |= forced


def _build(dist: host.Distribution | None) -> tuple[str | None, ...]:
    """One release may come as several builds, such as conda's and PyPI's."""
    return (host.version(dist), dist.read_text("WHEEL"), dist.read_text("direct_url.json")) if dist else ()


def _breaches(installed: dict[str, host.Distribution]) -> set[Breach]:
    def is_met(name: str, wanted: Requirement) -> bool:
        return name in installed and wanted.specifier.contains(host.version(installed[name]), prereleases=True)

    demands = ((name, wanted) for name, dist in installed.items() for wanted in host.requires(dist))
    return {(name, name_of(wanted)) for name, wanted in demands if not is_met(name_of(wanted), wanted)}
