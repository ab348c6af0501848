"""Which package a ticket is about: the one whose versions it sets against each other."""

import difflib
import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from kit.features.tickets.dumps import Entry
from kit.features.tickets.figures import Timings
from kit.features.tickets.lookup import Lookup, names_used
from kit.features.tickets.mentions import Mention, read_mentions
from kit.features.tickets.names import distribution, installed_as, is_system
from kit.features.tickets.page import Found, Page
from kit.features.tickets.versions import Versions, collect

MAX_CANDIDATES = 20


class Evidence:
    """All that a ticket says about packages and their versions."""

    def __init__(
        self,
        page: Page,
        prose: list[tuple[int, str]],
        entries: list[Entry],
        installs: list[Found],
        modules: dict[str, int],
        given: str | None,
        sources: dict[str, str],
        lookup: Lookup,
    ) -> None:
        """`modules` has the line of the script that imports each. `sources` has that script."""
        self.page, self.lookup = page, lookup
        self.entries = [entry for entry in entries if entry.name != "python" and page.by_reporter(entry.line)]
        self.timings = Timings(page, prose)
        self.opening = [(line, text) for line, text in prose if page.in_opening(line) and line - 1 not in page.fenced]
        words = {word: line for line, text in reversed(prose) for word in re.findall(r"[A-Za-z][\w-]{1,50}", text)}
        self._in_prose = {distribution(word): line for word, line in words.items()}
        self._declared = {entry.name: entry.line for entry in reversed(self.entries)}
        self._declared |= {distribution(Requirement(install.value).name) or "": install.line for install in installs}
        self.repository = distribution(page.repository.value) if page.repository else None

        self.imported: dict[str, int] = {}
        self.unknown_modules: list[str] = []
        for module, line in modules.items():
            if name := self._provider(module) or lookup.provider(module, sources[module], self._declared):
                self.imported[name] = line
            else:
                self.unknown_modules.append(module)
        self._known = {*self.imported, *self._declared, *filter(None, [self.repository, given])}
        self.mentions = read_mentions(page, prose, self._known)
        # An import whose names go unused is still a package's, if that has the versions which stand alone.
        bare = {f"=={mention}" for mention in self.mentions[:MAX_CANDIDATES] if not mention.owner}
        for module in self.unknown_modules[:MAX_CANDIDATES] if bare else ():
            own = None if names_used(module, sources[module]) else distribution(module)
            if own and lookup.confirms(own, bare) and (name := lookup.provider(module, sources[module], [own])):
                self.imported[name] = modules[module]
                self.unknown_modules.remove(module)
                self._known.add(name)
        self._uses_unknown = any(names_used(module, sources[module]) for module in self.unknown_modules)
        self._mend_spelling()
        self.bare_owner = self._bare_owner()

    def _mend_spelling(self) -> None:
        """A misspelt name must not be installed, since it may be someone else's package."""
        names = [*filter(None, [self.repository]), *self.imported][:MAX_CANDIDATES]
        for mention in self.mentions:
            if mention.owner and mention.owner not in self._known:
                mention.owner = next(iter(difflib.get_close_matches(mention.owner, names, 1, 0.9)), mention.owner)

    def _provider(self, module: str) -> str | None:
        name = distribution(module)
        if name and (name in self._declared or name == self.repository):
            return name
        return installed_as(module) or (name if name and name in self._in_prose else None)

    def candidates(self) -> list[str]:
        """Return the packages that the prose gives versions of. A word before just one may be no name."""
        owned = [(mention.owner, mention.version) for mention in self.mentions if mention.owner and mention.is_named]
        named = [(name, version) for name, version in owned if not is_system(name)]
        counts = Counter(name for name, _ in named)
        required = {mention.owner for mention in self.mentions if mention.operator}
        # Beside a script, whose imports are the likelier subject, the word must stand before two different versions.
        if self.imported or self.unknown_modules:
            counts = Counter(name for name, _ in dict.fromkeys(named))
        names = [
            name
            for name, count in counts.most_common(10 * MAX_CANDIDATES)
            if name in self._known or name in required or count > 1 or installed_as(name)
        ]
        # In "toy 1.2 -> 1.3" the name stands before only one, so the index has to bear it out.
        for name in [name for name in counts if name not in names][:MAX_CANDIDATES]:
            own = {f"=={mention}" for mention in self.mentions if mention.owner == name}
            names += [name] if len(own) > 1 and self.lookup.confirms(name, own) else []
        versions = Counter(name for name, _ in {(entry.name, entry.version) for entry in self.entries})
        twice = [name for name, count in versions.items() if count > 1]
        return list(dict.fromkeys([*filter(None, [self.bare_owner]), *names, *sorted(twice)]))[:MAX_CANDIDATES]

    def _bare_owner(self) -> str | None:
        """Return the package of the versions that stand alone, by the strongest evidence that singles one out."""
        bare = [mention for mention in self.mentions if not mention.owner and self.page.by_reporter(mention.line)]
        named = [mention for mention in self.mentions if mention.owner and not is_system(mention.owner)]
        known = [mention for mention in named if mention.owner in self._known or installed_as(mention.owner or "")]
        dumped = {
            entry.name for entry in self.entries[:2000] if any(mention.covers(entry.version) for mention in bare[:50])
        }
        head = {entry.name for entry in self.entries[:1] if entry.labelled}
        rules: list[Collection[str | None]] = [
            {
                one.owner
                for one in known
                if any(mention.covers(one.version) or one.covers(mention.version) for mention in bare)
            },
            self._from_repository(named),
            dumped & {*self.imported, *head},
            head & set(self.imported),
        ]
        # On another project's tracker, a version that stands alone is as likely to be that project's.
        if not self.repository:
            rules += [
                set() if self.unknown_modules else set(self.imported),
                {name for name in self.imported if self._in_prose.get(name) == self.page.title_line},
                dumped,
                set() if self.imported or self.unknown_modules else {one.owner for one in known} | head,
            ]
        if not (self.repository or self._uses_unknown or any(len(names) == 1 for names in rules)):
            # Only the index can tell which of the imports these are versions of.
            wanted = {f"=={mention}" for mention in bare[:MAX_CANDIDATES]}
            rules.append(self.lookup.likeliest_owner(list(self.imported)[:MAX_CANDIDATES], wanted))
        return next((next(iter(names)) for names in rules if len(names) == 1), None)

    def _from_repository(self, named: list[Mention]) -> set[str | None]:
        """A repository's name may be another project's on the index, so the ticket has to use it too."""
        if not self.repository or is_system(self.repository):
            return set()
        used = {*self.imported, *self._declared, *(mention.owner for mention in named)}
        if self.repository in used or (self.repository in self._in_prose and not self.imported):
            return {self.repository}
        return {name for name in self.imported if self.repository in name or name in self.repository}

    def versions_of(self, name: str, takes_bare: bool) -> list[Mention]:
        """Return a package's versions in the prose, and then those in the reporter's dumps."""
        dumped = [
            Mention(Version(entry.version.public), False, name, "", entry.line)
            for entry in self.entries
            if entry.name == name
        ][:50]
        own = dumped + [mention for mention in self.mentions if mention.owner == name]
        foreign = {m.version for m in self.mentions if m.owner and (m.owner in self._known or is_system(m.owner))}
        foreign -= {mention.version for mention in own}
        sure = own or [mention for mention in self.mentions if not mention.owner and not mention.is_series]
        majors = {mention.version.major for mention in sure}

        def fits(mention: Mention) -> bool:
            is_near = not majors or any(abs(mention.version.major - major) <= 2 for major in majors)
            return takes_bare and not mention.owner and is_near and mention.version not in foreign

        prose = [replace(mention, owner=name) for mention in self.mentions if mention.owner == name or fits(mention)]
        return prose + dumped

    def choices_in(self, mentions: list[Mention], exists: Callable[[str], bool] = lambda _: True) -> Versions:
        """What the opening post says wins over the comments. No index has a development build."""
        released = [mention for mention in mentions if not mention.version.is_devrelease]
        opening = [mention for mention in released if self.page.in_opening(mention.line)]
        own, every = (collect(self.page, m[:200], self.timings.of(m), exists) for m in (opening, released))
        has_both_ends = own.is_stated or sum(choice.operator == "==" for choice in own.choices) > 1
        chosen = own if own.guess and has_both_ends else every
        # One version beside two Pythons is no complaint about that package.
        return chosen if chosen.is_stated or len(chosen.choices) < 3 or not self._compares_systems else Versions()

    @functools.cached_property
    def _compares_systems(self) -> bool:
        return any(
            one.owner == other.owner and one.sentence == other.sentence and is_system(one.owner or "")
            for one, other in itertools.pairwise(self.mentions)
        )

    def subjects(self) -> list[str]:
        """Return the packages that the ticket may be about. One alone is the answer."""
        sides = {name: self.choices_in(self.versions_of(name, name == self.bare_owner)) for name in self.candidates()}
        named = {name: sum(choice.operator == "==" for choice in own.choices) for name, own in sides.items()}
        complete = [name for name, own in sides.items() if own.guess and (own.is_stated or named[name] > 1)]
        stated = [name for name in complete if sides[name].is_stated]
        in_title = {m.owner or self.bare_owner for m in self.mentions if m.line == self.page.title_line}
        # Others are mentioned by name, in passing. Versions that stand alone are of what the ticket is about.
        has_bare = any(not mention.owner for mention in self.mentions)
        stated = [name for name in stated if name == self.bare_owner and has_bare] or stated
        for names in ([name for name in complete if name in in_title], stated):
            if names:
                return names
        if self.bare_owner and (self.bare_owner in complete or has_bare):
            return [self.bare_owner]
        return complete or [name for name in sides if name in in_title] or list(sides)

    def source_of(self, name: str) -> Found:
        """Return the line that best shows that the ticket is about a package."""
        lines = [mention.line for mention in self.mentions if mention.owner == name]
        if self.page.repository and name == self.repository:
            lines.append(self.page.repository.line)
        lines += [table[name] for table in (self._declared, self.imported) if name in table]
        return self.page.found(name, lines[0] if lines else self.page.title_line)
