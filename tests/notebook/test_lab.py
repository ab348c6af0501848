"""A copy of the template in real JupyterLab, used as a person would use it."""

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


def copy_of_template(workload, **parameters):
    notebook = nbformat.read(ROOT / "notebooks/template.ipynb", 4)
    cells = {cell.id: cell for cell in notebook.cells}
    cells["parameters"].source += "".join(f"\n{name} = {value!r}" for name, value in parameters.items())
    cells["workload"].source = workload
    Path("notebooks").mkdir()
    nbformat.write(notebook, "notebooks/mine.ipynb")


@pytest.fixture
def lab(page, tmp_path):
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
            yield f"http://127.0.0.1:{port}/lab/tree/notebooks/mine.ipynb?token=test"
        finally:
            page.screenshot(path="lab.png")
            server.terminate()


def workers():
    return [process for process in leftovers() if any("worker/boot.py" in word for word in process.cmdline())]


def test_change_stop_carry_on_reload_and_open_the_report(house, page, lab):
    planted.wheel(house, "0.9", "import time\ndef run():\n    time.sleep(1)")
    copy_of_template(
        "def workload():\n    import toy\n\n    return toy.run", package="toy", baseline="1.0", version="1.1"
    )
    run, stop = (page.locator(f".jupyter-button:text('{word}')") for word in ("Run", "Stop"))

    def do(name):
        page.evaluate(f"void jupyterapp.commands.execute('{name}')")

    def load():
        page.goto(lab)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
        )

    def start(version):
        page.get_by_label("version").first.fill(version)
        page.wait_for_selector(f"code:has-text('papermill notebooks/mine.ipynb out.ipynb -r version {version}')")
        run.click()
        page.wait_for_selector("text=What was measured is in", state="detached")

    load()
    do("notebook:run-all-cells")
    page.wait_for_selector("datalist option[value='2.0']", state="attached")
    assert (page.get_by_label("budget").input_value(), page.get_by_label("requirements").count()) == ("", 1)

    for interrupt in (stop.click, lambda: do("notebook:interrupt-kernel"), lambda: do("notebook:run-all-cells")):
        start("0.9")
        page.wait_for_selector("text=/^0:0\\d .*toy/")
        page.wait_for_selector("text=The upright line")
        interrupt()
        page.wait_for_selector("text=Stopped. What was measured")
        assert not workers()
    [folder] = Path("outputs").iterdir()
    assert len(stored(folder)["comparisons"][0]["pairs"]) >= 3

    start("7.7")
    page.wait_for_selector("b:has-text('toy has no release 7.7')")

    # The README's form takes the place of the function, which the kernel still has.
    pasted = "def work():\\n    import toy\\n    return toy.run() + ['pasted']"
    page.evaluate(f"""jupyterapp.shell.currentWidget.content.widgets.find(
        cell => cell.model.id == 'workload').model.sharedModel.setSource("{pasted}")""")
    do("notebook:run-all-cells")
    page.wait_for_selector("b:has-text('toy has no release')", state="detached")
    page.wait_for_selector("text=Press Run in the panel above. >> visible=true")
    start("2.0")
    page.wait_for_selector(".kit h1:has-text('toy 2.0 is') >> visible=true")
    page.wait_for_selector("pre.numbered:has-text('pasted') >> visible=true")
    with page.expect_download() as download:
        page.click("a:text('Save report')")
    assert re.search("toy 2.0 is .* slower", Path(download.value.path()).read_text())

    do("docmanager:save")
    # The notebook's own text has these words too, so only the link shows that the outputs are saved.
    wait_for(lambda: "Open the report</a>" in Path("notebooks/mine.ipynb").read_text())
    load()
    page.get_by_label("budget").fill("4")
    start("1.1")
    load()
    page.wait_for_selector("text=Done.")
    assert ["toy 1.1" in text for text in page.locator(".kit h1:visible").all_inner_texts()] == [True]

    address = page.locator("a:text('Open the report'):visible").evaluate("link => link.href")
    assert "toy 1.1" in page.request.get(f"{address}?token=test").text()


def test_a_copy_repeats_itself_and_not_the_template(house):
    copy_of_template("%%writefile flat.py\nimport toy\ntoy.run()")
    shutil.move("notebooks/mine.ipynb", "mine.ipynb")
    given = ["-p", "package", "toy", "-r", "version", "2.0", "-r", "baseline", "1.0", "-p", "lines", "auto"]
    command("papermill", "mine.ipynb", "done.ipynb", *given, "-p", "out", "out", "-p", "budget", "0.5")
    assert stored()["plan"]["command"] == f"papermill mine.ipynb out.ipynb {' '.join(given)} -p budget 0.5"
