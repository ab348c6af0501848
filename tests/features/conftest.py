import math
import time
import types

import pytest

from kit.engine import scheduler, stopping
from kit.engine.pairs import cutoffs
from kit.engine.workers import group
from kit.features.causes import explaining
from kit.features.causes.reverts import proving
from kit.pipeline import fix_trials


@pytest.fixture
def few_restarts(monkeypatch):
    """Measure as if interpreters were slow to start, so a plain verdict does not wait for more hash seeds.

    The kit otherwise decides that by the machine's speed. Runs in another process are not affected.
    """
    for module in (scheduler, stopping):
        monkeypatch.setattr(module, "CHEAP_GENERATION", 0)


@pytest.fixture
def patient_proof(monkeypatch):
    """Let a proof try all that it would on a quick machine."""
    monkeypatch.setattr(fix_trials, "USUAL_SECONDS", fix_trials.MAX_SECONDS)
    monkeypatch.setattr(explaining, "OPERATOR_SECONDS", fix_trials.MAX_SECONDS)
    monkeypatch.setattr(proving, "HUNK_SECONDS", math.inf)
    monkeypatch.setattr(proving, "CHEAP_SECONDS", math.inf)


@pytest.fixture
def hang(tmp_path, monkeypatch):
    """Return a function that gives a statement which never ends. Only while it runs does the named limit near."""
    ticks = tmp_path / ".ticks"
    ticks.touch()

    def statement(limit):
        def monotonic():
            return ticks.stat().st_size * 100 + (time.monotonic() if limit == "timeout" else 0)

        clock = types.SimpleNamespace(**vars(time) | {"monotonic": monotonic})
        monkeypatch.setattr({"timeout": group, "cutoff": cutoffs}[limit], "time", clock)
        tick = f"__import__('pathlib').Path({str(ticks)!r}).open('ab', 0).write(b'.')"
        return f"while {tick}: __import__('time').sleep(0.01)"

    return statement
