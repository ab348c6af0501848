"""What the indexes publish about a ticket's names. Asking them installs nothing and runs nothing."""

import ast
import contextlib
import re
from collections.abc import Collection, Iterable

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from kit.base.errors import KitError
from kit.envs.indexes import Indexes
from kit.envs.providers import dependencies, provider
from kit.envs.releases import Release, ordinary, releases
from kit.features.tickets.names import distribution

MAX_LOOKUPS = 20


class Lookup:
    """With no `sources`, or none that answers, every version is taken to exist and no import has a package."""

    def __init__(self, sources: Indexes | None = None) -> None:
        self.sources = sources
        self._releases: dict[str, list[Release]] = {}
        self._dependencies: dict[str, set[str]] = {}
        self._providers: dict[str, str] = {}
        self._asked: set[tuple[str, frozenset[str]]] = set()

    def exists(self, package: str, specifier: str) -> bool:
        offered = self._offered(package)
        if specifier.startswith("=="):
            return not offered or any(SpecifierSet(specifier).contains(r.version, prereleases=True) for r in offered)
        return not offered or any(SpecifierSet(specifier).filter(ordinary(offered)))

    def confirms(self, package: str, specifiers: Iterable[str]) -> bool:
        """Say whether an index is known to have all these versions of a package."""
        return bool(self._offered(package)) and all(self.exists(package, specifier) for specifier in specifiers)

    def exact(self, package: str, specifier: str) -> str:
        """Return the specifier of the release that an installer would pick. The newest depends on the Python."""
        fitting = list(SpecifierSet(specifier).filter(ordinary(self._offered(package))))
        return f"=={fitting[-1]}" if fitting and not specifier.startswith(">") else specifier

    def first_of(self, package: str, series: str) -> str | None:
        """Return the specifier of the release that a series such as ==2.1.* began with, if it has others too."""
        fitting = list(SpecifierSet(series).filter(ordinary(self._offered(package)))) if series.endswith("*") else []
        return f"=={fitting[0]}" if fitting[1:] else None

    def likeliest_owner(self, packages: Iterable[str], specifiers: Collection[str]) -> set[str]:
        """Return those of the packages that have all these versions, and had them most recently."""

        def day(package: str) -> str:
            wanted = [SpecifierSet(specifier) for specifier in specifiers]
            return max(
                (r.date or "" for r in self._offered(package) if any(r.version in one for one in wanted)), default=""
            )

        days = {package: day(package) for package in packages if specifiers and self.confirms(package, specifiers)}
        return {package for package in days if days[package] == max(days.values())}

    def provider(self, module: str, source: str, named: Collection[str] = ()) -> str | None:
        """Return the package of an import of `source`: one that the ticket names, or else one named like the module."""
        sources, own = self.sources, str(canonicalize_name(module))

        def is_vouched(package: str) -> bool:
            """The ticket names it, it is a known alias such as sklearn's, or a package of the ticket's asks for it."""
            if package in named or package != own:
                return True
            return any(package in self._dependencies_of(name) for name in list(named)[:MAX_LOOKUPS])

        # More names may vouch for a package that fewer did not.
        asked = module, frozenset(named)
        has_room = len({module, *(earlier for earlier, _ in self._asked)}) <= MAX_LOOKUPS
        if module not in self._providers and asked not in self._asked and sources and has_room:
            alike = [name for name in named if own in name][:3]
            candidates = [*alike, *filter(None, [distribution(module)])]
            if found := provider(module, names_used(module, source), candidates, sources, is_vouched):
                self._providers[module] = found
            self._asked.add(asked)
        return self._providers.get(module)

    def _dependencies_of(self, package: str) -> set[str]:
        if package not in self._dependencies:
            self._dependencies[package] = dependencies(package, self.sources) if self.sources else set()
        return self._dependencies[package]

    def _offered(self, package: str) -> list[Release]:
        if package not in self._releases:
            self._releases[package] = []
            # The host lends what a folder lacks.
            if self.sources and not self.sources.offline:
                with contextlib.suppress(KitError):
                    self._releases[package] = releases(package, self.sources)
        return self._releases[package]


def names_used(module: str, source: str) -> set[str]:
    """Return the attributes and submodules of a top-level module that a script uses, but no `__version__`."""
    nodes = list(ast.walk(ast.parse(source)))
    imports = [alias for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    bound = {alias.asname or module for alias in imports if alias.name == module}
    dotted = [alias.name for alias in imports]
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and not node.level:
            dotted += [f"{node.module}.{alias.name}" for alias in node.names if alias.name != "*"]
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in bound:
            dotted.append(f"{module}.{node.attr}")
    return {name.split(".")[1] for name in dotted if re.match(rf"{re.escape(module)}\.(?!__)", name)}
