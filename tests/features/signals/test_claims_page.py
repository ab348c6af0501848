"""A triage's table of claims, in a real browser."""

from pathlib import Path

import pytest
import simulated
from helpers import publish

from kit.model.result import TriagedClaim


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
def test_the_filter_counts_ranks_and_takes_a_pasted_line(sweep):
    sweep.set_viewport_size({"width": 360, "height": 740})
    box = sweep.locator("input[data-filters='']")
    box.fill("- resnet18, Adam, cuda, foreach: +12.34567%")
    rows = sweep.locator("p:has(input[data-filters='']) + div tbody tr:visible")
    assert [text.splitlines()[0].strip() for text in rows.locator("td:first-child").all_inner_texts()][:2] == [
        "resnet18, Adam, cuda, foreach",
        "resnet18, Adam, cuda, foreach, maximize",
    ]
    sweep.emulate_media(media="print")
    assert rows.count() == 2
    assert sweep.locator("output:has-text('2 of 15 rows match')").is_visible()
