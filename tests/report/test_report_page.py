"""The report in a real browser: on a phone, in print and in the dark, and what its first screen says."""

import json
import re
from pathlib import Path

import pytest
import simulated
from helpers import kit_command, publish, write

import kit
from kit.model.result import CellRecord, TriagedClaim


@pytest.fixture
def sweep(page):
    cases = [
        {"model": f"model_number_{n // 12}", "optimizer": f"Optimizer{n % 12}", "flags": "default"} for n in range(36)
    ]
    result = simulated.result(cases)
    names = [
        f"resnet18, {name}, cuda, {flags}" for name in ("AdamW", "Adam") for flags in ("foreach, maximize", "foreach")
    ]
    result.claims = [TriagedClaim(test=name, delta=0.2, label="not run") for name in names + list("abcdefghijk")]
    publish(result, Path())
    page.goto(Path("report.html").absolute().as_uri())
    return page


@pytest.mark.heavy
def test_a_phone_and_a_printer_lose_no_column(sweep):
    cut_off = """[...document.querySelectorAll('th')].filter(
        cell => !cell.offsetWidth || (printed && cell.getBoundingClientRect().right > innerWidth)).length"""
    sweep.set_viewport_size({"width": 360, "height": 740})
    assert (sweep.evaluate(f"printed = false; {cut_off}"), sweep.evaluate("document.documentElement.scrollWidth")) == (
        0,
        360,
    )
    assert sweep.locator(".sideways:visible").count() >= 2
    sweep.evaluate("document.querySelector('.heat').parentElement.scrollLeft = 400")
    assert 0 <= sweep.locator(".heat td.name").first.bounding_box()["x"] < 40
    sweep.set_viewport_size({"width": 700, "height": 990})
    sweep.emulate_media(media="print")
    assert sweep.evaluate(f"printed = true; {cut_off}") == 0


@pytest.mark.heavy
def test_the_dark_theme_is_dark_and_print_is_not(sweep):
    def brightness(name):
        colour = sweep.evaluate(f"getComputedStyle(document.querySelector('main')).{name}")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    sweep.emulate_media(color_scheme="dark")
    assert brightness("backgroundColor") < 60 < 200 < brightness("color")
    sweep.emulate_media(color_scheme="dark", media="print")
    assert brightness("color") < 60


def test_the_first_screen_ends_in_what_to_do_and_names_what_it_speaks_of(page):
    steady = write("steady.py", "import os, time\ndef work():\n    return time.sleep(float(os.environ['DELAY'])) or 1")
    write("big.py", "# " + "x" * (1 << 20))
    other = write("other.py", "import os, big\ndef work():\n    return os.environ['DELAY']")
    plans = [
        kit.plan(name, "DELAY=0.004", "DELAY=0.02", explain=False, budget=budget)
        for name, budget in ((steady, None), (other, 0.5))
    ]
    result = kit.run(plans[0] + plans[1], "out")
    result.main[1].warnings, result.main[0].warnings = ["The machine was busy."], []
    result.plan.steps[0].workload.neighbours.update({"big.py": Path("big.py").read_text(), "small.py": "x = 1"})
    result.cells = [CellRecord(name="one", parameters={}, folder="cells/01-one", machine=result.machine)]
    publish(result, Path("out"))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(Path("out/report.html").absolute().as_uri())
    assert page.locator("dl").first.locator("dt").last.inner_text() == "What to do"
    assert page.locator("#comparisons td.name").all_inner_texts() == ["steady.py", "other.py"]
    assert "steady.py: The outputs are the same: identical. They differ for other.py." in page.inner_text("dl")
    assert "other.py: The machine was busy." in page.inner_text(".aside.warning")
    assert page.text_content(".cells code") == "cells/01-one"
    assert page.locator("a[download='small.py']").count() == 1
    assert "of its own: repro.py, big.py" in page.inner_text("main")
    page.click("button:text('Copy')")
    page.wait_for_selector("button:text('Copied')")
    assert page.evaluate("navigator.clipboard.readText()") == Path("out/summary.md").read_text()


@pytest.mark.heavy
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data.update(environments={}),
        lambda data: data["comparisons"][0]["metrics"]["time"].update(ratio=0),
        lambda data: data["plan"].update(steps=[]),
        lambda data: data["comparisons"][0].update(
            verdict="regressed", metric="odd", metrics={"odd": {"verdict": "regressed", "ratio": 2}}
        ),
        lambda data: data["comparisons"][0].update(case="DEEP"),
    ],
)
def test_a_damaged_result_gets_a_message(damage):
    data = simulated.result([{"n": 1}]).public()
    damage(data)
    write("out/result.json", json.dumps(data).replace('"DEEP"', "[" * 100_000 + "]" * 100_000))
    done = kit_command("report", "out")
    assert done.returncode == 2
    assert "is damaged" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_full_disk_is_named(monkeypatch):
    def fill(*_):
        with open("/dev/full", "w") as file:
            file.write("x")

    monkeypatch.setattr("kit.pipeline.environments.prepare", fill)
    with pytest.raises(kit.RunError, match=r"no space left for /.*kit envs prune"):
        kit.compare(write("w.py", "work = list"), "host", "host")
