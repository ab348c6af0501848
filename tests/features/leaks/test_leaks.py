"""A leak gets its rate, its holder and its lines."""

import json
import subprocess
import sys
import textwrap

import planted
import pytest
from helpers import ROOT, answer, write

import kit

pytestmark = pytest.mark.heavy
HEAD = "import os\nLEAK = os.environ['LEAK'] == '1'\n"


def compare(source, **options):
    write("leak.py", planted.beside(HEAD + textwrap.dedent(source).lstrip("\n")))
    return kit.compare("leak.py", "LEAK=0", "LEAK=1", **{"metric": "growth"} | options)


@pytest.mark.parametrize(("size", "metric"), [(2000, "all"), (200_000, "host_memory")])
def test_a_list_that_grows_is_named_with_its_lines(size, metric):
    source = f"""
        history = []
        def make():
            return os.urandom({size})
        def work():
            pause(0.004)
            made = make()
            if LEAK:
                history.append(made)
    """
    result = compare(source, metric=metric)
    [comparison] = result.main
    assert (comparison.verdict, comparison.metric) == ("regressed", "growth")
    assert comparison.deciding.candidate * 2**20 == pytest.approx(size, rel=0.1)
    assert answer(result, "What holds it") == (
        "The list `history`, appended to on line 11 of leak.py. "
        "It keeps bytes objects that are allocated on line 6 of leak.py."
    )
    assert "×" not in str(result).partition("\n")[0]


def test_a_cache_that_fills_and_stays_full_is_no_leak():
    source = """
        import functools, itertools
        keys = itertools.count()
        @functools.lru_cache(200 if LEAK else 0)
        def load(key):
            return os.urandom(20_000)
        def work():
            pause(0.004)
            load(next(keys))
    """
    assert compare(source).verdict == "unchanged"


def test_native_memory_gets_its_rate_and_no_holder():
    source = """
        import ctypes
        libc = ctypes.CDLL(None)
        def work():
            pause(0.004)
            libc.malloc(50_000 * LEAK) if LEAK else None
    """
    result = compare(source)
    assert result.main[0].deciding.candidate * 2**20 == pytest.approx(50_000, rel=0.1)
    assert answer(result, "What holds it").startswith("Unknown. No Python object or tensor grows")


def test_a_leak_in_the_steps_of_a_script():
    source = """
        def step():
            pause(0.02)
            return os.urandom(50_000)
        def main():
            losses = []
            while True:
                losses.append(step() if LEAK else len(step()))
        main()
    """
    result = compare(source, step="leak:step", metric="all")
    assert (result.verdict, result.main[0].metric) == ("regressed", "growth")
    assert answer(result, "What holds it").startswith("The list `losses`, appended to on line 10 of leak.py.")


SEARCH = """
import importlib, json, sys, types
package = sys.modules["_kit"] = types.ModuleType("_kit")
package.__path__ = [sys.argv[1]]
from _kit.worker.holders.search import HolderSearch
from _kit.worker.messages import Profile
import leak
search = HolderSearch(Profile("holders", 20, 60))
search.search_in(leak.work)
print(json.dumps([holding._asdict() for holding in search.finish().holdings if holding.bytes_per_call > 2000]))
"""


def holders(source):
    write("leak.py", source)
    done = subprocess.run([sys.executable, write("search.py", SEARCH), ROOT / "kit"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {holder["name"]: holder for holder in json.loads(done.stdout) if holder["name"]}


@pytest.mark.parametrize(
    ("name", "kind", "set_up", "keep"),
    [
        ("log.rows", "dict", "log = types.SimpleNamespace(rows={})", "log.rows[len(log.rows)] = made"),
        ("Model.seen", "set", "class Model: seen = set()", "Model.seen.add(made)"),
        ("by_key[…]", "list", "by_key = {'secret': [], 'b': []}", "by_key['secret'].append(made)"),
        ("kept", "list", "keep = (lambda kept: lambda item: kept.append(item))([])", "keep(made)"),
        ("state.last", "tuple", "state = types.SimpleNamespace(last=None)", "state.last = (made, state.last)"),
        ("load", "cache of", "load = functools.cache(len)", "load(made)"),
        ("json.cache", "deque", "json.cache = collections.deque()", "json.cache.append(made)"),
    ],
)
def test_kinds_of_holder(name, kind, set_up, keep):
    head = "import collections, functools, json, os, types\nfull = collections.deque(maxlen=5)"
    source = f"{head}\n{set_up}\ndef work():\n    made = os.urandom(10_000)\n    {keep}\n    full.append(bytes(90_000))"
    [holder] = holders(source).values()
    assert (holder["name"], holder["kind"]) == (name, kind)
    assert (holder["grows_at"][1], holder["allocated_at"][1]) == (3 if name == "kept" else 6, 5)
    assert holder["bytes_per_call"] == pytest.approx(10_000, rel=0.1)


def test_tensors_and_a_kept_autograd_graph():
    found = holders(
        """
        import torch
        weight, total, rows = torch.ones(10_000, requires_grad=True), torch.zeros(()), []
        def work():
            global total
            hidden = weight.exp()
            total += hidden.sum()
            made = torch.zeros(50_000)
            rows.append(made[:1])
        """
    )
    lines = {name: (holder["allocated_at"][1], holder["grows_at"][1]) for name, holder in found.items()}
    assert lines == {"rows": (7, 8), "total": (5, 6)}
    assert found["rows"]["bytes_per_call"] == pytest.approx(200_000, rel=0.05)
    assert (found["total"]["graph_nodes"], found["total"]["bytes_per_call"]) == (3, pytest.approx(40_000, rel=0.1))
