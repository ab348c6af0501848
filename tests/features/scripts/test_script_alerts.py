"""A flat script that may have skipped its work gets no verdict that this could explain."""

import textwrap

import planted
import pytest
from helpers import write

import kit

pytestmark = pytest.mark.usefixtures("few_restarts")
HEAD = "import os\nFACTOR = float(os.environ['FACTOR'])\n"


def compare(source, factor=3, **options):
    whole = HEAD + textwrap.dedent(source)
    write("w.py", planted.beside(whole) if "pause(" in source else whole)
    return kit.compare("w.py", "FACTOR=1", f"FACTOR={factor}", explain=False, **options)


def headline(result):
    return str(result).partition("\n")[0]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("failing", "seconds", "verdict"), [(3, 0, "inconclusive"), (1, 0, "inconclusive"), (3, 2, "regressed")]
)
def test_a_swallowed_error_is_in_the_headline(failing, seconds, verdict):
    source = f"""
        import traceback
        try:
            if FACTOR == {failing}:
                raise LookupError("no such backend")
            pause(0.4)
        except LookupError:
            traceback.print_exc()
            pause({seconds})
    """
    result = compare(source)
    assert result.verdict == verdict
    assert f"Only FACTOR={failing} printed this traceback" in headline(result)
    assert "LookupError: no such backend" in headline(result)


@pytest.mark.heavy
def test_a_side_that_leaves_early_is_in_doubt_however_little_it_skips():
    result = compare("pause(0.4)\nif FACTOR == 3:\n    raise SystemExit\nlist()\n", budget=0.1)
    assert "The sides took different paths through the script" in str(result)
