"""Which of a file's packages the indexes offer for this machine."""

import dataclasses
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from kit.base import places
from kit.base.digests import digest
from kit.base.files import write_text
from kit.envs import host, uv
from kit.envs.indexes import Indexes
from kit.envs.pythons import Interpreter
from kit.inputs.sides import exact_version


@dataclasses.dataclass(frozen=True)
class Offers:
    python: Interpreter
    sources: Indexes
    # A conda name may be a stranger's on PyPI, and building a source archive runs its code. So only wheels count.
    for_conda: bool = False

    def nearest(self, wanted: list[Requirement]) -> list[Requirement | None]:
        """Return each requirement, or its nearest form that can be installed, or None."""
        installed = host.distributions()
        lendable = installed.keys() if self.sources.offline else installed.keys() & host.TORCH
        doubtful = [r for r in wanted if not (r.url or (r.name in lendable and host.fits(r, installed[r.name])))]
        if not doubtful or self._has(doubtful):
            return list(wanted)
        with ThreadPoolExecutor(8) as pool:
            offers = dict(zip(doubtful, pool.map(self._nearest, doubtful), strict=True))
        return [offers.get(requirement, requirement) for requirement in wanted]

    def _nearest(self, wanted: Requirement) -> Requirement | None:
        version = exact_version(wanted) or ""
        specifiers = [str(wanted.specifier)]
        if "+" in version:
            specifiers.append(f"=={version.partition('+')[0]}")
        if self.for_conda and version.replace(".", "").isdecimal():
            # Conda drops a fourth part, or a `.post0`.
            specifiers.append(f"=={version}.*")
        for specifier in specifiers:
            form = Requirement(str(wanted))
            form.specifier = SpecifierSet(specifier)
            if self._has([form]):
                return form
        return None

    def _has(self, wanted: list[Requirement]) -> bool:
        """A yes is kept. So is a no, for when the index cannot be reached."""
        lines = "\n".join(map(str, wanted))
        key = digest(lines, dataclasses.asdict(self), self.sources.local_files())
        saved = places.cache_folder("offers") / key
        if saved.exists() and saved.read_text() == "yes":
            return True
        options = ["--no-deps", "--python", str(self.python.path), *self.sources.arguments()]
        options += ["--only-binary=:all:"] if self.for_conda else []
        options += ["--refresh"] if self.sources.offline else []
        with tempfile.TemporaryDirectory() as scratch:
            inputs = self.sources.requirement_files(list(map(str, wanted)), Path(scratch))
            try:
                uv.run(["pip", "compile", *inputs, *options])
            except uv.InstallError as error:
                if uv.refusal(error.log):
                    raise
                if "No solution found" not in error.log:
                    # With no earlier answer, installing will say what is wrong.
                    return not saved.exists()
                write_text(saved, "no")
                return False
        write_text(saved, "yes")
        return True
