"""A copy of the template in real JupyterLab, used as a person would use it."""

import fcntl
import os
import re
import shutil
import socket
import subprocess
import urllib.request
from pathlib import Path

import nbformat
import planted
import pytest
from helpers import BIN, ROOT, command, leftovers, stored, wait_for

EXAMPLE = "def workload():\n    import toy\n\n    return toy.run"


def copy_of_template(workload, name="mine", **parameters):
    notebook = nbformat.read(ROOT / "notebooks/template.ipynb", 4)
    cells = {cell.id: cell for cell in notebook.cells}
    cells["parameters"].source += "".join(f"\n{name} = {value!r}" for name, value in parameters.items())
    cells["workload"].source = workload
    Path("notebooks").mkdir(exist_ok=True)
    nbformat.write(notebook, f"notebooks/{name}.ipynb")


class Lab:
    def __init__(self, page, address):
        self.page, self.address, self.name = page, address, "mine"

    def do(self, name):
        self.page.evaluate(f"void jupyterapp.commands.execute('{name}')")

    def load(self, name=None):
        self.name = name or self.name
        self.page.goto(f"{self.address}/lab/workspaces/{self.name}/tree/notebooks/{self.name}.ipynb?token=test")
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
        )

    def on_notebook(self, code, text=None):
        """`code` is JavaScript that has the `notebook`, the place of a cell `at(id)`, and `text`."""
        return self.page.evaluate(
            f"""text => {{
                const panel = jupyterapp.shell.currentWidget, notebook = panel.content;
                const at = id => notebook.widgets.findIndex(cell => cell.model.id == id);
                return {code}
            }}""",
            text,
        )

    def edit(self, cell, text):
        self.on_notebook(f"notebook.widgets[at('{cell}')].model.sharedModel.setSource(text)", text)

    def run_cell(self, cell, wait=True):
        running = f"(notebook.activeCellIndex = at('{cell}'), jupyterapp.commands.execute('notebook:run-cell'))"
        self.on_notebook(f"{running}.then(() => 0)" if wait else f"void {running}")

    def saved(self):
        """Save the notebook, and return the text of its outputs."""
        self.on_notebook("panel.context.save()")
        return str([cell.get("outputs") for cell in nbformat.read(f"notebooks/{self.name}.ipynb", 4).cells])

    def press(self, word):
        self.page.locator(f".jupyter-button:text('{word}')").click()

    def see(self, text):
        self.page.wait_for_selector(f".jp-OutputArea :text('{text}') >> visible=true")

    def start(self, version):
        self.page.get_by_label("version").first.fill(version)
        self.page.wait_for_selector(f"code:has-text('papermill notebooks/mine.ipynb out.ipynb'):has-text('{version}')")
        self.press("Run")
        self.page.wait_for_selector("text=What was measured is in", state="detached")

    def headlines(self):
        return " ".join(self.page.locator(".kit h1:visible").all_inner_texts())

    def linked_report(self):
        address = self.page.locator("a:text('Open the report'):visible").evaluate("link => link.href")
        return self.page.request.get(f"{address}?token=test").text()


@pytest.fixture
def lab(house, page, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    private = {name: str(tmp_path / "jupyter" / name) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")}
    options = ["--IdentityProvider.token=test", "--LabApp.expose_app_in_browser=True", "--LabApp.news_url=None"]
    options += [
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    words = [BIN / "jupyter-lab", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", *options]
    with subprocess.Popen(words, env=os.environ | private) as server:
        try:
            wait_for(lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/api"))
            page.set_default_timeout(90_000)
            page.set_viewport_size({"width": 1300, "height": 4000})
            yield Lab(page, f"http://127.0.0.1:{port}")
        finally:
            page.screenshot(path="lab.png")
            server.terminate()


def workers():
    return leftovers("worker/boot.py")


def test_jupyterlab_never_misleads(house, lab):
    """One server and one browser serve all the parts, since starting them costs more than any part does."""
    planted.wheel(house, "0.9", "import time\ndef run():\n    time.sleep(1)")
    planted.wheel(house, "7.1", planted.FAST, name="other")
    copy_of_template(EXAMPLE, package="toy", baseline="1.0", version="1.1", proof=False)
    lab.load()
    lab.do("notebook:run-all-cells")
    the_versions_are_those_of_the_package(lab)
    a_run_stops_and_carries_on(lab)
    only_the_code_on_the_screen_is_measured(lab)
    a_mistyped_release_leaves_the_last_result(lab)
    what_is_saved_is_what_was_last_shown(lab)
    without_a_kernel_it_says_what_to_do(lab)
    a_cell_is_measured_linked_and_stopped(lab)


def the_versions_are_those_of_the_package(lab):
    page = lab.page
    page.wait_for_selector("datalist option[value='2.0']", state="attached")
    assert (page.get_by_label("budget").input_value(), page.get_by_label("requirements").count()) == ("", 1)
    assert page.get_by_label("version").first.input_value() == ""
    page.get_by_label("package").fill("other")
    page.wait_for_selector("datalist option[value='7.1']", state="attached")
    assert page.locator("datalist option[value='2.0']").count() == 0
    page.get_by_label("package").fill("toy")
    page.wait_for_selector("datalist option[value='2.0']", state="attached")
    assert not page.locator(".kit-hint").is_visible()


def a_run_stops_and_carries_on(lab):
    for name in (None, "notebook:interrupt-kernel", "notebook:run-all-cells"):
        lab.start("0.9")
        lab.page.wait_for_selector("text=/^\\d+:\\d\\d .*toy/")
        lab.see("The upright line")
        lab.do(name) if name else lab.press("Stop")
        lab.see("Stopped. What was measured")
        assert not workers()
    [folder] = Path("outputs").iterdir()
    assert len(stored(folder)["comparisons"][0]["pairs"]) >= 3


def only_the_code_on_the_screen_is_measured(lab):
    lab.edit("workload", EXAMPLE + "  # edited")
    lab.press("Run")
    lab.see("has changed since it ran")
    lab.run_cell("workload")
    own = "def work():\n    import toy\n    return toy.run() + ['pasted']"
    inserting = "{id: 'own', cell_type: 'code', source: text}"
    lab.on_notebook(f"void notebook.model.sharedModel.insertCell(at('workload') + 1, {inserting})", own)
    lab.press("Run")
    lab.see("has not been run")
    lab.run_cell("own")
    lab.press("Run")
    lab.see("Delete the one not to time")
    assert len(list(Path("outputs").iterdir())) == 1

    lab.on_notebook("notebook.model.sharedModel.deleteCell(at('workload'))")
    lab.start("2.0")
    lab.see("Done.")
    assert "toy 2.0" in lab.headlines()
    lab.page.wait_for_selector("pre.numbered:has-text('pasted') >> visible=true")
    assert "cannot read this page" not in lab.page.inner_text("body")


def a_mistyped_release_leaves_the_last_result(lab):
    lab.start("7.7")
    lab.see("toy has no release 7.7")
    lab.see("This is the one before it")
    assert "toy 2.0" in lab.headlines()
    with lab.page.expect_download() as download:
        lab.page.click("a:text('Save report')")
    assert re.search("toy 2.0 is .* slower", Path(download.value.path()).read_text())


def what_is_saved_is_what_was_last_shown(lab):
    assert "toy 2.0" in lab.saved()
    lab.load()
    lab.page.get_by_label("budget").fill("2")
    # The run cannot end before the page has gone.
    with open(os.environ["KIT_LOCK"]) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        lab.start("1.1")
        lab.see("A run has started")
        assert "toy 2.0" not in lab.saved()
        lab.page.goto("about:blank")
    wait_for(lambda: len(list(Path("outputs").glob("*/report.html"))) == 3)
    lab.load()
    lab.page.wait_for_selector(".kit h1:has-text('toy 1.1') >> visible=true")
    lab.see("Open the report")
    saved = lab.saved()
    assert ("toy 1.1" in saved, "toy 2.0" in saved, "toy 2.0" in lab.headlines()) == (True, False, False)
    assert "toy 1.1" in lab.linked_report()


def without_a_kernel_it_says_what_to_do(lab):
    lab.on_notebook("panel.sessionContext.shutdown()")
    lab.see("run all cells")
    lab.load()
    lab.page.wait_for_selector("text=model not found", state="attached")
    assert lab.page.locator(".kit-hint").is_visible()
    assert "Error displaying widget" not in lab.page.inner_text("body")
    assert "toy 1.1" in lab.headlines()


def a_cell_is_measured_linked_and_stopped(lab):
    cell = "import toy\ndef add(count):\n    return count + len(toy.run())\ntotal = total + add(twice(count))"
    sources = {
        "data": "%load_ext kit\ncount, total, twice = 3, 10, lambda n: 2 * n",
        "help": "%%kit --help",
        "cell": f"%%kit toy==1.0 toy==2.0 --out out\n{cell}\nprint(total)",
    }
    cells = [nbformat.v4.new_code_cell(source, id=name) for name, source in sources.items()]
    kernel = nbformat.read("notebooks/mine.ipynb", 4).metadata
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), "notebooks/magic.ipynb")
    lab.load("magic")
    with open(os.environ["KIT_LOCK"]) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        lab.do("notebook:run-all-cells")
        lab.see("usage: %%kit BASELINE")
        lab.see("Waiting for another run")
        lab.do("notebook:interrupt-kernel")
        lab.see("Stopped. What was measured")
        assert not re.search("Traceback|SystemExit", lab.page.inner_text("body"))
        lab.run_cell("cell", wait=False)
        lab.see("Waiting for another run")
    lab.page.wait_for_selector(".kit h1:has-text('slower')")
    lab.see("Timed, line 5 of the cell: total = total + add(twice(count))")
    assert "toy 2.0" in lab.linked_report()
    assert stored("notebooks/out")["comparisons"][0]["proof"]["status"] == "proven"

    block = stored("notebooks/out")["plan"]["command"]
    assert "%%kit" not in Path("notebooks/out/summary.md").read_text()
    assert "twice = (lambda n: 2 * n)" in block
    assert block.endswith("kit compare cell.py toy==1.0 toy==2.0 --lines 5-5")


def test_a_copy_repeats_itself_and_not_the_template(house):
    copy_of_template("%%writefile flat.py\nimport toy\ntoy.run()")
    shutil.move("notebooks/mine.ipynb", "mine.ipynb")
    given = ["-p", "package", "toy", "-r", "version", "2.0", "-r", "baseline", "1.0", "-p", "lines", "auto"]
    command("papermill", "mine.ipynb", "done.ipynb", *given, "-p", "out", "out", "-p", "budget", "0.5")
    assert stored()["plan"]["command"] == f"papermill mine.ipynb out.ipynb {' '.join(given)} -p budget 0.5"
