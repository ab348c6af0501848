"""Find and set up the benchmarks of an asv suite, through asv's own runner."""

from __future__ import annotations

import atexit
import contextlib
import functools
import hashlib
import importlib
import inspect
import io
import itertools
import os
import pickle
import re
from collections.abc import Iterator
from typing import Any

from asv_runner.benchmarks import benchmark_types
from asv_runner.discovery import disc_benchmarks
from kit_suite import Benchmark, Contents, Serve, Suite, declining, seed, side_folder

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_SKIPPED = "asv: skipped: "


class AsvSuite(Suite):
    def read(self, labels: list[str]) -> dict[str, Contents]:
        contents: dict[str, Contents] = {}
        for label in labels:
            seed()
            try:
                contents[label] = self._benchmarks(label)
            except (Exception, SystemExit) as error:
                contents[label] = error
        return contents

    def _benchmarks(self, label: str) -> dict[str, Benchmark]:
        module = importlib.import_module(self.files[label][:-3].removesuffix("/__init__").replace("/", "."))
        by_name: dict[str, Benchmark] = {}

        def add(name: str, benchmark: Benchmark) -> None:
            name = name if name.startswith(f"{label}.") else f"{label}.{name}"
            numbered = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
            by_name[next(choice for choice in numbered if choice not in by_name)] = benchmark

        # Given a package, asv goes on into its modules, which are files of their own here.
        is_package = hasattr(module, "__path__")
        for discovered in disc_benchmarks(module.__name__, ignore_import_errors=is_package):
            if is_package and discovered.func.__module__ != module.__name__:
                continue
            if not all(discovered.params):
                add(discovered.name, Benchmark(declining("One of its parameters has no values")))
            for index, values in enumerate(itertools.product(*discovered.params)):
                name = f"{discovered.name}({_ADDRESS.sub('', ', '.join(values))})" if values else discovered.name
                add(name, _benchmark(discovered, index))
        for name in _marked_to_skip(module):
            add(name, Benchmark(declining("It is marked to be skipped")))
        return by_name


def _benchmark(discovered: Any, index: int) -> Benchmark:
    kind = type(discovered).__name__
    if kind not in ("TimeBenchmark", "PeakMemBenchmark"):
        prefix = kind.removesuffix("Benchmark").lower()
        return Benchmark(declining(f"The kit runs time_ and peakmem_ benchmarks, and not {prefix}_"))
    return Benchmark(functools.partial(_run, discovered, index), measures_memory=kind == "PeakMemBenchmark")


def _marked_to_skip(module: Any) -> Iterator[str]:
    """asv's own discovery passes over these without a word."""
    for name, value in list(vars(module).items()):
        for member, function in inspect.getmembers(value) if inspect.isclass(value) else [(name, value)]:
            is_marked = inspect.isfunction(function) and getattr(function, "skip_benchmark", False)
            if is_marked and not name.startswith("_") and any(t.name_regex.match(member) for t in benchmark_types):
                yield name if function is value else f"{name}.{member}"


def _run(benchmark: Any, index: int, serve: Serve) -> None:
    benchmark.set_param_idx(index)
    _enter_cache(benchmark)
    _set_up(benchmark)
    atexit.register(benchmark.do_teardown)
    is_fresh = True

    def reset() -> None:
        nonlocal is_fresh
        if not is_fresh:
            benchmark.do_teardown()
            _set_up(benchmark)
        is_fresh = False

    def run(*arguments: Any) -> None:
        work = functools.partial(benchmark.func, *arguments) if arguments else benchmark.func
        serve(work, reset if benchmark._setups or benchmark._teardowns else None)
        try:
            work()
        except NotImplementedError as error:
            if type(error).__name__ != "SkipNotImplemented":
                raise
            raise NotImplementedError(f"It skips itself: {error}") from None

    # asv gives `run` the cache and the parameters. Its own would time the calls.
    benchmark.run = run
    benchmark.do_run()
    atexit.unregister(benchmark.do_teardown)
    benchmark.do_teardown()


def _enter_cache(benchmark: Any) -> None:
    """As under asv, `setup_cache` runs once for a side, in the folder where its benchmarks then run."""
    os.chdir(side_folder(hashlib.sha256(str(benchmark.setup_cache_key).encode()).hexdigest()[:16]))
    if benchmark.setup_cache_key is None:
        return
    if not os.path.exists("cache.pickle"):
        saved = pickle.dumps(benchmark.do_setup_cache())
        with open("cache.pickle", "wb") as written:
            written.write(saved)
        seed()
    with open("cache.pickle", "rb") as file:
        cache = pickle.load(file)
    if cache is not None:
        # asv_runner 0.2 has only the second.
        getattr(benchmark, "set_cache", benchmark.insert_param)(cache)


def _set_up(benchmark: Any) -> None:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        is_skipped = benchmark.do_setup()
    if is_skipped:
        _, has_reason, reason = printed.getvalue().rpartition(_SKIPPED)
        raise NotImplementedError(f"Its setup skips it: {reason}" if has_reason else "Its parameters are skipped")
