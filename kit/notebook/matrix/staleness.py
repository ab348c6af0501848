"""Notice that a finished cell measured something that has changed since, which its parameters cannot show."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from kit.api import read_workload
from kit.base.errors import InputError
from kit.base.privacy import Scrubber
from kit.envs import host
from kit.model.frontend import format_option
from kit.model.result import Result


def refuse_stale(results: Iterable[Result], folder: Path) -> None:
    scrubber = Scrubber()
    versions = {name: host.version(dist) for name, dist in host.distributions().items()}
    for result in results:
        for changed in (*_files(result, scrubber), *_host_packages(result, versions)):
            raise InputError(
                f"{changed} has changed since the run in {folder} began, and cells from before and after "
                f"cannot be mixed. Change {format_option('out')}."
            )


def _files(result: Result, scrubber: Scrubber) -> Iterator[str]:
    for step in result.plan.steps:
        workload = step.workload
        if workload.path and (path := Path(workload.path).expanduser()).exists():
            now = read_workload(path, step.settings)
            texts = now.public().model_dump(include={"source", "neighbours", "fingerprint"})
            # Where the private copy of the result has gone, the stored source is a scrubbed one.
            if workload.public().model_dump(include=set(texts)) not in (texts, scrubber.whole(texts)):
                yield workload.path


def _host_packages(result: Result, versions: dict[str, str]) -> Iterator[str]:
    for environment in result.environments.values():
        for name in environment.packages if environment.kind == "host" else environment.borrowed:
            if versions.get(name) != environment.packages.get(name):
                yield f"The host's {name}"
