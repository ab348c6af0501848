"""From a ticket to a report, and from a cell to a report."""

import json
import os
import pty
import random
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import nbformat
import planted
import pytest
import simulated
from helpers import BIN, command, kit_command, stored, write

import kit
from kit.api import Result, view_of
from kit.cli import repro
from kit.model.frontend import Frontend
from kit.report.comment import markdown

TICKET = """toy is slow after 1.0 -> 2.0 <script>alert(1)</script> \x1b[2J

It took 4 ms on 1.0, and takes 20 ms on 2.0.

```python
import time, pathlib
import toy

pathlib.Path("it-ran").touch()
began = time.time()
toy.run()
print(time.time() - began, "</pre><img src=x>")
```

```
$ pip freeze
helper==1.0
toy==2.0
unrelated==1.0
```
"""


@pytest.fixture(autouse=True)
def no_index(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")


@pytest.fixture
def ticket(house):
    for version, source in {"1.0": planted.FAST, "2.0": planted.SLOW}.items():
        planted.wheel(house, version, source, requires=["helper"])
        planted.wheel(house, version, "", name="helper")
    return write("ticket.md", TICKET)


@pytest.mark.heavy
def test_nothing_is_installed_or_run_before_consent(ticket, monkeypatch):
    monkeypatch.setenv("KIT_CACHE", "cache")
    done = subprocess.run([BIN / "kit", "repro", "-"], input=TICKET, capture_output=True, text=True)
    assert done.returncode == 2
    assert "toy.run()" in done.stderr
    assert "add --yes" in done.stderr
    assert "\x1b" not in done.stderr
    read = json.loads(kit_command("repro", ticket, "--dry-run", "--json").stdout)
    assert (read["good"]["value"], read["bad"]["value"], read["pins"]["helper"]["line"]) == (
        "toy==1.0.*",
        "toy==2.0.*",
        17,
    )
    ours, theirs = pty.openpty()
    os.write(ours, b"n\n")
    declined = subprocess.run([BIN / "kit", "repro", ticket], stdin=theirs, capture_output=True, text=True)
    assert declined.returncode == 2
    assert "Go on?" in declined.stdout + declined.stderr
    assert sorted(os.listdir()) == ["house", "slow.py", "ticket.md"]


def test_a_ticket_becomes_a_report_and_a_notebook_that_runs_elsewhere(ticket, page, monkeypatch):
    done = kit_command("repro", ticket, "--yes", "--out", "out", "--check")
    assert done.returncode == 1
    assert "on line 6." in done.stdout.splitlines()[0]
    assert [each["packages"] for each in stored()["environments"].values()] == [
        {"helper": "1.0", "toy": version} for version in ("1.0", "2.0")
    ]
    assert stored()["plan"]["reported"][0]["candidate"] == 0.02
    page.goto(Path("out/report.html").absolute().as_uri())
    assert page.locator("main img[src=x], main script").count() == 0
    assert "<script>" in page.inner_text("main")
    assert "<script>" not in nbformat.read("out/repro.ipynb", 4).cells[0].source
    Path("elsewhere").mkdir()
    for name in ("repro.ipynb", "params.yaml"):
        shutil.copy(Path("out", name), "elsewhere")
    monkeypatch.chdir("elsewhere")
    assert kit_command("run", "params.yaml", "--check").returncode == 1


def test_an_import_name_is_not_installed_as_a_package(ticket, house):
    planted.wheel(house, "1.0", "raise SystemExit('a stranger')", name="lookalike")
    text = TICKET.replace("import toy", "import toy, lookalike")
    with pytest.raises(kit.InputError, match="Look up which package gives lookalike"):
        kit.repro(text, yes=True)
    assert not Path("it-ran").exists()


@pytest.mark.heavy
def test_sides_and_a_script_can_be_given(ticket, few_restarts):
    text = "toy got slow, and I have no script.\n"
    with pytest.raises(kit.InputError, match="no runnable script"):
        kit.repro(text, yes=True)
    result = kit.repro(text, "1.0", "2.0", package="toy", script="slow.py", yes=True, explain=False)
    assert result.verdict == "regressed"


@pytest.mark.heavy
def test_a_ticket_with_its_sides_the_wrong_way_round(ticket):
    done = kit_command("repro", ticket, "2.0", "1.0", "--yes", "--out", "out", "--no-explain")
    for text in (done.stdout, Path("out/summary.md").read_text(), Path("out/report.html").read_text()):
        assert "toy 2.0 was taken as the good side, and is the slower one" in text
        assert ("toy==1.0 toy==2.0 after the ticket" in text) == (text is done.stdout)
        assert "no worse" not in text


def measured(ratio, memory=(100, 100), from_ticket=True, **changes):
    result = simulated.result([{}])
    found = simulated.decided(random.Random(0), ratio, memory=memory)
    own = {"verdict": found.verdict, "metrics": found.metrics, "pairs": found.pairs, **changes}
    result.comparisons = [result.comparisons[0].model_copy(update=own)]
    result.plan.from_ticket = from_ticket
    return Result.model_validate_json(result.model_dump_json())


@pytest.mark.parametrize(
    ("ratio", "changes", "finding"),
    [
        (0.5, {"outputs": "different"}, "is the slower one"),
        (0.5, {"verdict": "inconclusive", "withheld": "improved"}, "seems the slower one"),
        (0.5, {"verdict": "inconclusive"}, "is the slower one"),
        (1, {"memory": (400, 100)}, "is the larger one"),
    ],
)
def test_a_worse_good_side_is_never_reassurance(ratio, changes, finding):
    comment = markdown(view_of(measured(ratio, **changes)))
    assert finding in comment
    assert "no worse" not in comment


def test_only_a_ticket_is_told_to_swap_its_sides():
    assert "other way round" not in str(measured(0.5, from_ticket=False))


def test_the_swap_is_spelled_for_python():
    result = measured(0.5)
    result.plan.front = Frontend("python")
    assert "good='toy==2.0', bad='toy==1.0'" in str(result)


def reading(prose="Memory leak", code="toy.run()", **options):
    text = f"{prose}\n\ntoy 1.0.0 -> 2.0.0\n\n```python\nimport itertools, toy\n{code}\n```\n"
    with pytest.MonkeyPatch.context() as patch:
        # These would read all the host's metadata, and ask uv about every Python.
        patch.setattr("kit.envs.needs.packages_of", lambda _: {})
        patch.setattr("kit.envs.wheels._obstacles", lambda *_: None)
        return repro.read(text, [], None, None, options)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("prose", "metric"),
    [
        ("Memory leak", "host_memory"),
        ("RAM doubled", "host_memory"),
        ("Killed\n\nThe RSS grows slowly over time, and is no longer freed.", "host_memory"),
        ("CUDA out of memory in training", "gpu_memory"),
        ("A regression\n\nIt needs more VRAM.", "gpu_memory"),
        ("GPU memory and host RAM both grow", None),
        ("Slower, and it uses more memory", None),
        ("Memory leak\n\nEach pass also takes longer.", None),
        ("The in-memory join regressed", None),
        ("A regression\n\nMy laptop has 16 GB of RAM.", None),
        ("Slow\n\n[@other]\nIt leaks memory for me.", None),
    ],
)
def test_a_ticket_about_memory_alone_is_judged_on_memory(prose, metric):
    assert reading(prose).options.get("metric") == metric


def test_the_metric_is_shown_with_its_line():
    assert "host_memory  line 3: It leaks." in str(reading("A bug\n\nIt leaks."))


def test_a_given_metric_wins_over_the_ticket():
    assert "metric" not in reading(metric="time").options


def test_a_script_on_the_gpu_leaves_open_which_memory_is_meant():
    assert "metric" not in reading(code="toy.run().cuda()").options


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("for n in range(50_000):\n    x = toy.run()\n    print(n, len(x))", (3, 4)),
        ("n = 0\nwhile True:\n    toy.run()\n    n += 1\n    if n % 9 == 0:\n        print(n)", (4, 7)),
        ("def main():\n    for _ in itertools.count():\n        toy.run()\nmain()", (4, 4)),
        ("N = 10**6\nfor _ in range(N):\n    toy.run()\nprint('done')", (4, 4)),
        ("for _ in range(5):\n    toy.run()", None),
        ("rows = []\nfor _ in range(50_000):\n    rows.append(1)\ntoy.run(rows)", None),
        ("for n in range(50_000):\n    toy.run(n)", None),
    ],
)
def test_the_body_of_a_long_loop_is_sampled(code, lines):
    assert reading(code=code).workload.lines == lines


@pytest.mark.parametrize(
    ("prose", "code"),
    [
        ("Memory leak", "for n in itertools.count():\n    toy.run(n)"),
        ("Memory leak", "x = 0\nwhile True:\n    x = toy.run(x)"),
        ("Memory leak", "while(1): toy.run()"),
        ("Slow, and it leaks", "while True:\n    toy.run()"),
    ],
)
def test_an_endless_loop_that_cannot_be_sampled_is_cut_short(prose, code):
    calls = []
    source = reading(prose, code).workload.source.replace(", toy", "")
    exec(source, {"toy": SimpleNamespace(run=lambda *_: calls.append(1))})
    assert len(calls) == 1000


def test_given_lines_win_over_the_loop():
    assert reading(code="toy.run()\nwhile True:\n    toy.run()", lines="2").workload.lines == (2, 2)


def test_a_cell_is_measured_with_the_kernels_data(house):
    cells = [
        "%load_ext kit\nimport time\nimport numpy as np\nfrom os import getenv\n"
        "grid, sizes = np.arange(6, dtype='int8').reshape(2, 3), {'a': (1, float('inf'))}\n"
        "def pause():\n    time.sleep(float(getenv('DELAY')))",
        "%%kit DELAY=0.004 DELAY=0.04 --out out --no-explain\n"
        "assert grid.dtype == 'int8' and grid[1, 2] == 5 and sizes == {'a': (1, np.inf)}\npause()",
        "opened = open('slow.py')",
        "%%kit host host\nopened.read()",
    ]
    kernel = {"kernelspec": {"name": "python3", "language": "python", "display_name": "Python"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel), "n.ipynb"
    )
    assert "opened has a TextIOWrapper" in command("papermill", "n.ipynb", "done.ipynb").stderr
    assert kit.load("done.ipynb").verdict == "regressed"
    assert stored()["plan"]["steps"][0]["workload"]["lines"] == [3, 3]
