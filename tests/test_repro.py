"""From a ticket to a report, and from a cell to a report."""

import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import nbformat
import planted
import pytest
from helpers import BIN, command, kit_command, stored, write

import kit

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


@pytest.fixture
def ticket(house):
    for version, source in {"1.0": planted.FAST, "2.0": planted.SLOW}.items():
        planted.wheel(house, version, source, requires=["helper"])
        planted.wheel(house, version, "", name="helper")
    return write("ticket.md", TICKET)


def test_nothing_is_installed_or_run_before_consent(ticket, monkeypatch):
    monkeypatch.setenv("KIT_CACHE", "cache")
    done = subprocess.run([BIN / "kit", "repro", "-"], input=TICKET, capture_output=True, text=True)
    assert (done.returncode, "toy.run()" in done.stderr, "add --yes" in done.stderr) == (2, True, True)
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
    assert (declined.returncode, "Go on?" in declined.stdout + declined.stderr) == (2, True)
    assert sorted(os.listdir()) == ["house", "slow.py", "ticket.md"]


def test_a_ticket_becomes_a_report_and_a_notebook_that_runs_elsewhere(ticket, page, monkeypatch):
    done = kit_command("repro", ticket, "--yes", "--out", "out", "--check")
    assert (done.returncode, "on line 6." in done.stdout.splitlines()[0]) == (1, True)
    assert [each["packages"] for each in stored()["environments"].values()] == [
        {"helper": "1.0", "toy": version} for version in ("1.0", "2.0")
    ]
    assert stored()["plan"]["reported"][0]["candidate"] == 0.02
    page.goto(Path("out/report.html").absolute().as_uri())
    assert (page.locator("main img[src=x], main script").count(), "<script>" in page.inner_text("main")) == (0, True)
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


def test_sides_and_a_script_can_be_given(ticket):
    text = "toy got slow, and I have no script.\n"
    with pytest.raises(kit.InputError, match="no runnable script"):
        kit.repro(text, yes=True)
    result = kit.repro(text, "1.0", "2.0", package="toy", script="slow.py", yes=True, explain=False)
    assert result.verdict == "regressed"


def test_a_cell_is_measured_with_the_kernels_data(house):
    cells = [
        "%load_ext kit\nimport time\nimport numpy as np\nfrom os import getenv\n"
        "grid, sizes = np.arange(6, dtype='int8').reshape(2, 3), {'a': (1, float('inf'))}\n"
        "def pause():\n    time.sleep(float(getenv('DELAY')))",
        "%%kit DELAY=0.004 DELAY=0.02 --out out --no-explain\n"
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
