"""Workloads that are worse in something besides their typical call never pass a gate."""

import os
import subprocess
import sys
from pathlib import Path

import planted
import pytest
from helpers import kit_here, write
from pacing import PLENTY, budget_lasts

import kit
from kit.engine import machine
from kit.engine.workers.folders import SideFolders

HEAD = "import os, time\nFACTOR = int(os.environ['FACTOR'])\n"
SIDES = ("FACTOR=1", "FACTOR=5")
LEAK = "kept = []\ndef work():\n    pause(0.001)\n    kept.append(b'x' * 2048 * (FACTOR > 1) + os.urandom(1))"


def compare(source, samples=PLENTY, **options):
    write("w.py", planted.beside(HEAD + source) if "pause(" in source else HEAD + source)
    with budget_lasts(samples):
        return kit.compare("w.py", *SIDES, **{"explain": False, "budget": 30} | options)


def headline(result):
    return str(result).partition("\n")[0]


@pytest.mark.heavy
def test_more_memory_fails_the_gate_and_is_in_the_headline_and_the_comment():
    table = "table = bytearray(b'x') * (10_000_000 * FACTOR)"
    write("w.py", planted.beside(f"{HEAD}{table}\nwork = lambda: pause(0.002)"))
    done = kit_here("compare", "w.py", *SIDES, "--no-explain", "--fail-on", "regressed", "--out", "out")
    assert done.returncode == 1
    assert "as much peak host memory" in done.stdout.partition("\n")[0]
    assert "as much peak host memory" in Path("out/summary.md").read_text().partition("\n")[0]


@pytest.mark.heavy
def test_memory_that_the_imports_add_is_reported_and_does_not_decide():
    write("heavy.py", f"{HEAD}table = bytearray(b'x') * (10_000_000 * FACTOR)")
    write("w.py", planted.beside("import heavy\nwork = lambda: pause(0.002)"))
    with budget_lasts():
        result = kit.compare("w.py", *SIDES, budget=20, margin="20%")
    assert result.verdict != "regressed"
    assert "the imports alone add" in str(result)


@pytest.mark.heavy
def test_a_stall_that_no_pair_reaches_is_met_by_the_plain_loops():
    source = "calls = []\ndef work():\n    calls.append(0)\n    pause(1.2 if FACTOR > 1 and len(calls) == 35 else 0.02)"
    [found] = compare(source, margin="20%", budget=40).main
    assert found.verdict == "regressed"
    assert found.ratio > 1.5


@pytest.mark.heavy
def test_too_few_calls_earn_no_unchanged():
    result = compare("work = lambda: time.sleep(0.15)", budget=13, margin="50%")
    assert result.verdict == "inconclusive"
    assert "few calls" in result.main[0].doubts
    assert result.main[0].budget_to_settle > 13


@pytest.mark.heavy
@pytest.mark.parametrize("metric", [None, "host_memory", "growth"])
def test_a_slow_leak_regresses(metric):
    [found] = compare(LEAK, metric=metric, budget=20, margin="20%").main
    assert (found.verdict, found.metric) == ("regressed", "growth")
    assert found.deciding.candidate - found.deciding.baseline == pytest.approx(2 / 1024, rel=0.2)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "source",
    [
        "segment = os.memfd_create('spool')\nkeep = lambda size: os.write(segment, bytes(size))",
        "import subprocess, sys\ncode = 'import sys\\nkept = [b\"x\" * int(line) for line in sys.stdin]'\n"
        "child = subprocess.Popen([sys.executable, '-Sc', code], stdin=-1, bufsize=0)\n"
        "keep = lambda size: child.stdin.write(b'%d\\n' % size)",
    ],
    ids=["shared memory", "child process"],
)
def test_a_leak_outside_the_workers_own_size_regresses(source):
    work = "\nwork = lambda: time.sleep(0.002) or keep(16384 * (FACTOR > 1))"
    assert compare(source + work, metric="growth", budget=15).verdict == "regressed"


@pytest.mark.heavy
@pytest.mark.parametrize(
    "folder",
    ["os.path.expanduser('~/.cache')", "os.path.expanduser('~/.library')", "__import__('tempfile').gettempdir()"],
)
def test_each_side_builds_its_own_cache(folder, tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    source = f"""
path = os.path.join({folder}, "index", "built")
if not os.path.exists(path):
    os.makedirs(os.path.dirname(path))
    open(path, "w").write(str(FACTOR))
work = lambda: pause(0.002 * int(open(path).read()))
"""
    assert compare(source).verdict == "regressed"
    assert not list((tmp_path / "home").iterdir())


@pytest.mark.heavy
def test_a_cache_that_a_call_fills_is_cold_in_every_pair():
    source = """
path = os.path.expanduser("~/.cache/compiled-step")
def work():
    pause(0.002 if os.path.exists(path) else 0.03 * FACTOR)
    open(path, "w").close()
"""
    [found] = compare(source, margin="20%").main
    assert (found.verdict, found.metric) == ("regressed", "first_call")


@pytest.mark.parametrize("variable", [None, "XDG_CACHE_HOME"])
def test_a_side_finds_the_users_files_and_changes_only_its_copies(variable, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CACHE_HOME", "HF_HOME"):
        monkeypatch.delenv(name, raising=False)
    users = tmp_path / ("elsewhere" if variable else "home/.cache")
    if variable:
        monkeypatch.setenv(variable, str(users))
    write("home/data/table.csv", "1")
    write(users / "tool/index.txt", "mine")
    (users / "tool/weights.bin").write_bytes(bytes(5 << 20))
    folders = SideFolders(tmp_path / "side", [], {})
    home = Path(folders.variables["HOME"])
    own = Path(folders.variables.get("XDG_CACHE_HOME", home / ".cache"))
    assert (home / "data/table.csv").read_text() == "1"
    assert (own / "tool/index.txt").read_text() == "mine"
    assert (own / "tool/weights.bin").samefile(users / "tool/weights.bin")
    assert folders.variables["HF_HOME"] == str(users / "huggingface")

    (own / "tool/index.txt").write_text("the side's")
    assert (users / "tool/index.txt").read_text() == "mine"


def test_downloads_outlast_a_pair_and_saved_files_the_run(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(Path(write("home/.profile", "")).parent.absolute()))
    folders = SideFolders(tmp_path / "side", [], {})
    earlier = folders.contents()
    for name in (".cache/kernels/a", ".cache/model/config.json", "plot.png"):
        write(folders.home / name, "x")
    (folders.home / ".cache/model/weights.bin").write_bytes(bytes(5 << 20))
    folders.restore(earlier)
    folders.hand_back()
    assert not (folders.home / ".cache/kernels").exists()
    assert (folders.home / ".cache/model/config.json").exists()
    assert sorted(os.listdir("home")) == [".profile", "plot.png"]
    assert not (SideFolders(tmp_path / "next", [], {}).home / "plot.png").exists()


def test_a_file_in_the_home_folder_can_be_saved_by_a_rename(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(Path(write("home/scores.json", "old")).parent.absolute()))
    folders = SideFolders(tmp_path / "side", [], {})
    os.replace(write(folders.home / "draft", "new"), folders.home / "scores.json")
    folders.hand_back()
    assert Path("home/scores.json").read_text() == "new"


@pytest.mark.heavy
def test_a_sweep_keeps_caches_yet_finds_a_slower_first_call():
    source = """
def setup(name):
    path = os.path.join(os.environ["TRITON_CACHE_DIR"] + name)
    def work():
        pause(0.002 if os.path.exists(path) else 0.03 * FACTOR)
        open(path, "w").close()
    return work
"""
    found = compare(source, cases=[{"name": "a"}, {"name": "b"}], margin="30%", budget=40).main
    assert [(each.verdict, each.metric) for each in found] == [("regressed", "first_call")] * 2


@pytest.mark.heavy
def test_a_busy_machine_is_on_the_first_line_and_threads_get_no_reassurance():
    source = """
import threading
from concurrent.futures import ThreadPoolExecutor
pool, both = ThreadPoolExecutor(2), threading.Barrier(2)
def compute(seconds):
    # Each of the two threads gets this CPU time, however crowded or fast the machine is.
    both.wait()
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))
work = lambda: len(list(pool.map(compute, [0.015] * 2)))
"""
    burners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in machine.cores()]
    try:
        result = compare(source, budget=5, samples=4, margin="300%", out="out")
    finally:
        for burner in burners:
            burner.kill()
            burner.wait()
    assert result.verdict == "inconclusive"
    assert "load" in result.main[0].doubts
    assert "The machine was busy" in headline(result)
    assert "The machine was busy" in Path("out/report.html").read_text().partition("<h1>")[2].partition("</h1>")[0]


@pytest.mark.heavy
def test_a_sides_own_threads_win_in_every_library_and_jax_takes_no_more_than_it_needs():
    write("torch.py", "threads = None\ndef set_num_threads(n):\n    global threads\n    threads = n")
    names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "XLA_PYTHON_CLIENT_PREALLOCATE")
    note = f"str([torch.threads, *map(os.environ.get, {names})])"
    write("w.py", f"import os, torch\nwork = lambda: {{'kit_note': {note}}}")
    [found] = kit.compare("w.py", "host", "OMP_NUM_THREADS=3", threads=1, budget=0.1).main
    assert found.notes["baseline"] == "[1, '1', '1', 'false']"
    assert found.notes["candidate"] == f"[None, '3', {os.environ.get('MKL_NUM_THREADS')!r}, 'false']"


def test_a_file_at_home_that_a_side_has_set_aside_is_not_saved_over(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(Path(write("home/model.pt", "precious")).parent.absolute()))
    write("home/notes.txt", "old")
    folders = SideFolders(tmp_path / "side", [], {})
    (folders.home / "model.pt").rename(folders.home / "model.bak")
    for name in ("model.pt", "notes.txt"):
        Path(write(folders.home / "draft", "new")).replace(folders.home / name)
    folders.hand_back()
    assert (Path("home/model.pt").read_text(), Path("home/notes.txt").read_text()) == ("precious", "new")
