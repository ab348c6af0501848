"""Run pytest-benchmark tests under pytest itself, as far as their call of `benchmark`."""

from __future__ import annotations

import atexit
import functools
import os
import traceback
import types
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, Callable

import pytest
from _pytest.config import ConftestImportFailure, _prepareconfig
from kit_suite import Benchmark, Contents, Serve, Suite, declining, seed, side_folder
from pytest_benchmark.fixture import BenchmarkFixture

_OPTIONS = [
    # A project's addopts are for its ordinary tests: they deselect or disable benchmarks, or trace coverage.
    *(f"--override-ini={name}=" for name in ("addopts", "required_plugins")),
    # Its settings and marks may be for plugins that the sides lack.
    *(f"--override-ini={name}=false" for name in ("strict", "strict_config", "strict_markers")),
    # Nor need it know the pytest that they have.
    "-Wignore::pytest.PytestWarning",
    # A test lasts as long as the kit times it.
    *("-p", "no:timeout", "-p", "no:faulthandler"),
    *("--quiet", "--capture=no", "--assert=plain", "--tb=no"),
    # pytest-benchmark's own timing is used only in the trial run.
    *("--benchmark-max-time=0", "--benchmark-min-rounds=1", "--benchmark-warmup=off"),
]
_HARNESS = ("_pytest", "pluggy", "pytest_benchmark", __name__)


class PytestSuite(Suite):
    def __init__(self, beside: str, files: dict[str, str], packages: Collection[str], options: Sequence[str]) -> None:
        super().__init__(beside, files, packages)
        self.options = options
        self.outcomes = _Outcomes()

    def read(self, labels: list[str]) -> dict[str, Contents]:
        folder = side_folder("pytest")
        words = [*_OPTIONS, *self.options, f"--rootdir={self.root}", f"--confcutdir={self.root}"]
        words += [f"--override-ini=cache_dir={folder}", f"--benchmark-storage=file://{folder}"]
        # If the kit itself runs under xdist, this would make pytest-benchmark turn itself off.
        os.environ.pop("PYTEST_XDIST_WORKER", None)
        seed()
        plugins = [self.outcomes] + (
            [] if all(self.files[label].endswith(".py") for label in labels) else [_AnySuffix()]
        )
        # pytest.main would end the session, which has to outlive this call and be forked.
        try:
            config = _prepareconfig([*words, *(str(self.root / self.files[label]) for label in labels)], plugins)
        except ConftestImportFailure as error:
            raise _without_harness(error.__cause__ or error) from None
        session = pytest.Session.from_config(config)
        config._do_configure()
        config.hook.pytest_sessionstart(session=session)
        config.hook.pytest_collection(session=session)
        return {label: self._contents(label, set(session.items)) for label in labels}

    def _contents(self, label: str, chosen: set[Any]) -> Contents:
        benchmarks = {}
        for node, error in self.outcomes.errors.items():
            # It may be of a class in the file, or of a package around it.
            if PurePosixPath(self.files[label]).is_relative_to(node.partition("::")[0]):
                return error
        for item in self.outcomes.collected:
            file, _, name = item.nodeid.partition("::")
            if file == self.files[label] and "benchmark" in getattr(item, "fixturenames", ()):
                run = functools.partial(self._run, item) if item in chosen else declining("pytest deselects it")
                benchmarks[f"{label}::{name}"] = Benchmark(run)
        return benchmarks

    def _run(self, item: Any, serve: Serve) -> None:
        def tear_down() -> None:
            item.session._setupstate.teardown_exact(None)

        _hand_calls_to(serve)
        atexit.register(tear_down)
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        if item.nodeid in self.outcomes.errors:
            raise self.outcomes.errors[item.nodeid]


class _AnySuffix:
    """A pytest plugin for a file named `X.PY`, which pytest passes over. Its hook needs pytest 7."""

    def pytest_collect_file(self, file_path: Path, parent: Any) -> Any:
        is_passed_over = file_path.suffix != ".py" and parent.session.isinitpath(file_path)
        return pytest.Module.from_parent(parent, path=file_path) if is_passed_over else None


class _Outcomes:
    """A pytest plugin that keeps the tests, and why each file or test did not pass."""

    def __init__(self) -> None:
        self.errors: dict[str, BaseException] = {}
        self.collected: list[Any] = []

    def pytest_itemcollected(self, item: Any) -> None:
        self.collected.append(item)

    def pytest_collectstart(self) -> None:
        seed()

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        error = call.excinfo.value
        if isinstance(error, pytest.Collector.CollectError):
            error = error.__cause__ or error
        elif isinstance(error, pytest.FixtureLookupError):
            error = LookupError(f"There is no fixture {error.argname}. If a plugin gives it, add that to the sides")
        elif isinstance(error, AssertionError) and not error.args:
            error.args = (traceback.extract_tb(error.__traceback__)[-1].line,)
        self.errors.setdefault(node.nodeid, _without_harness(error))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if hasattr(report, "wasxfail") and report.skipped:
            self.errors[report.nodeid] = NotImplementedError(f"It is expected to fail: {report.wasxfail}".strip(": "))
        elif report.skipped:
            self.errors[report.nodeid] = NotImplementedError(report.longrepr[-1])

    pytest_collectreport = pytest_runtest_logreport


def _without_harness(error: BaseException) -> BaseException:
    kept = None
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _HARNESS:
            kept = types.TracebackType(kept, frame, frame.f_lasti, line)
    return error.with_traceback(kept)


def _hand_calls_to(serve: Serve) -> None:
    own_call, own_pedantic = BenchmarkFixture.__call__, BenchmarkFixture.pedantic

    def call(fixture: Any, /, function_to_benchmark: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        serve(functools.partial(function_to_benchmark, *args, **kwargs) if args or kwargs else function_to_benchmark)
        return own_call(fixture, function_to_benchmark, *args, **kwargs)

    def pedantic(fixture: Any, /, *args: Any, **kwargs: Any) -> Any:
        _serve_pedantic(serve, *args, **kwargs)
        return own_pedantic(fixture, *args, **kwargs)

    BenchmarkFixture.__call__, BenchmarkFixture.pedantic = call, pedantic


def _serve_pedantic(
    serve: Serve,
    target: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
    setup: Callable[[], Any] | None = None,
    teardown: Callable[..., Any] | None = None,
    rounds: int = 1,
    warmup_rounds: int = 0,
    iterations: int = 1,
) -> None:
    given = args, kwargs or {}
    if not (setup or teardown):
        # A test that asks for a single call may be one that cannot be repeated.
        serve(functools.partial(target, *given[0], **given[1]), once=rounds * iterations + warmup_rounds == 1)
        return
    current = None

    def reset() -> None:
        nonlocal current
        if current and teardown:
            teardown(*current[0], **current[1])
        current = (setup and setup()) or given

    def work() -> Any:
        assert current is not None
        return target(*current[0], **current[1])

    serve(work, reset)
