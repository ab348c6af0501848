"""`--sweep` over the values of a parameter."""

from pathlib import Path

import planted
import pytest
from helpers import answer, kit_command, write

import kit
from kit.api import view_of

SOURCE = """
    import os
    def setup(size: int = 1, kind: str = "a"):
        return lambda: pause(0.01 * size ** float(os.environ["POWER"]))
"""


@pytest.fixture(autouse=True)
def workload(own_folder):
    write("scale.py", planted.beside(SOURCE))


@pytest.mark.heavy
def test_linear_work_that_became_quadratic():
    words = ["scale.py", "POWER=1", "POWER=2", "--sweep", "size", "3", "16", "4", "--no-explain"]
    done = kit_command("compare", *words, "--out", "out")
    result = kit.load("out")
    assert [row.name for row in view_of(result).main] == ["size=3", "size=16", "size=4"], done.stderr
    assert answer(result, "How it scales") == (
        "The ratio is 3.0× at size=3 and 16× at size=16. "
        "From size=3 on, the time grows as size^1.0 on POWER=1, and as size^2.0 on POWER=2."
    )
    [section] = view_of(result).sections["sweep"]
    assert [(x, round(y)) for x, y in section.plot.series["POWER=2"]] == [(3, 3), (4, 4), (16, 16)]
    assert "against size" in Path("out/report.html").read_text()
    assert result.plan.command.split() == ["kit", "compare", *words]


def test_several_sweeps_give_every_combination():
    plan = kit.plan("scale.py", "POWER=1", "POWER=2", sweep={"size": range(1, 3), "kind": ["a", "b"]})
    assert [tuple(case.values()) for case in plan.steps[0].cases] == [(1, "a"), (1, "b"), (2, "a"), (2, "b")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sweep": {"sise": [1, 2]}}, "Did you mean size"),
        ({"sweep": {"size": ["1", "many"]}}, "many"),
        ({"sweep": {"size": []}}, "name and its values"),
        ({"sweep": {"size": [1, 2]}, "params": {"size": 3}}, "both swept and given"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(kit.InputError, match=cause):
        kit.plan("scale.py", "POWER=1", "POWER=2", **options)
