"""What a flat script prints and computes is its output."""

import ast
import pickle
import sys
import types
from pathlib import Path

import pytest
from helpers import kit_command, write

from kit.api import read_workload
from kit.engine.outputs.differences import compare_saved
from kit.features.scripts import outlines
from kit.model.settings import Settings
from kit.worker.outputs import save
from kit.worker.script import Script


def judged(tf32=False):
    found = compare_saved(Path("old"), Path("new"), tf32)
    return "different" if found.differences else "unknown" if found.unknown else "same"


@pytest.fixture
def script_verdict(monkeypatch):
    """Run a script here, with `BAD` false and then true."""

    def run(source, lines="auto"):
        workload = read_workload(write("w.py", source), Settings.of({"lines": lines}))
        monkeypatch.syspath_prepend(Path.cwd())
        for side in ("old", "new"):
            monkeypatch.setenv("KIT_SIDE_FOLDER", f"/sides/{side}")
            script = Script(ast.parse(workload.source), "w.py", outlines.outline(workload), types.ModuleType("script"))
            script.names.update(BAD=side == "new", __name__="__main__")
            script()
            save(script.evidence(script.keeper.spans()), side)
        sys.modules.pop("beside", None)
        return judged()

    return run


RESULT = "print(sum([1, 2]))\n"


LOGGER = "import logging\nlog = logging.Logger('w')\nlog.addHandler(out := logging.StreamHandler())\n"
LOGGER += "out.setFormatter(logging.Formatter('%(created)f %(message)s'))\n"


TIMED = "import time\nt = time.time()\n{}\ntook = time.time() - t\n"


@pytest.mark.parametrize(
    "source",
    [
        "import zlib\nprint('checksum', hex(zlib.crc32(b'wrong' if {} else b'right')))",
        "for i in range(900):\n    print('row', i, 'value' * 60, -1 if {} and i == 800 else i * i)",
        "import pprint\npprint.pprint(dict(a=sum([{}])))",
        "import json, sys\njson.dump([sum([{}])], sys.stdout)",
        "import sys\nsys.stdout.buffer.write(b'%d' % sum([{}]))",
        "import sys\nprint(sum([{}]), file=sys.stderr)",
        LOGGER + "log.warning('score %d', sum([{}]))",
        "import beside\nbeside.report(sum([{}]))",
        RESULT + "if {}:\n    print('mismatch')",
        "profit = conversion = sum([{}])\nprint(profit, conversion)",
        TIMED.format("pass") + "print(f'score {{sum([{}]):3d}} in {{took}} s')",
        TIMED.format("pass") + "print('score %d in %f s' % (sum([{}]), took))",
        "import time\ndef timed():\n    t = time.time()\n    return sum([{}]), time.time() - t\na,b=timed()\nprint(a)",
        "rows = []\n" + TIMED.format("rows.append(sum([{}]))"),
        TIMED.format("rows = [*range(50_000), sum([{}])]"),
    ],
)
@pytest.mark.parametrize(("bad", "expected"), [("BAD", "different"), ("False", "same")])
def test_a_scripts_result_is_compared_by_any_route(script_verdict, source, bad, expected):
    write("beside.py", "import time\ndef report(score):\n    print(time.time())\n    print('score', score)")
    assert script_verdict(source.format(bad)) == expected


@pytest.mark.parametrize(
    "source",
    [
        "print('Scoring 320 samples')",
        "rows = sorted(range(320))\nprint(f'Scoring {len(rows)} samples')\nsum(rows)",
        "rows = sorted(range(320))\nn = len(rows)\nprint('Scored {} samples'.format(n))",
        "n = 4\nfor i in range(n):\n    sum([i])\n    print(f'step {i + 1}/{n}, {100 * i / n:.0f}%')",
        "for i, name in enumerate(sorted('ab')):\n    name.upper()\n    print('Reading', i, name)",
        "import time\nprint('Using', 'CPU'.lower())\ntime.sleep(0.2)",
        TIMED.format("done = 320"),
        TIMED.format("model = object()") + RESULT,
        TIMED.format("if BAD:\n    extra = sum([1])") + RESULT,
        "import numpy\nprint(numpy.arange(5000) * (1 + BAD * (numpy.arange(5000) == 99)))",
        "import pandas\npandas.DataFrame({'a': [1] * (1 + BAD)}).info()\n" + RESULT,
    ],
)
def test_a_script_that_does_not_show_its_results(script_verdict, source):
    assert script_verdict(source) == "unknown"


@pytest.mark.parametrize(
    "source",
    [
        "kept = [object() for _ in range(1 + BAD)]\nprint(kept[-1], sum([1]))",
        "import os\nprint(os.environ['KIT_SIDE_FOLDER'] + '/cache', sum([1]))",
        "import warnings\nif BAD:\n    warnings.showwarning('old', UserWarning, 'w.py', 1)\n" + RESULT,
        TIMED.format("pass") + "if BAD and took >= 0:\n    print('slow')\n" + RESULT,
        TIMED.format("pass") + "print(f'{sum([2.5, BAD / 1e7]):.3f} in {took}')",
        "device = 'cpu'\nprint('a'.join(device).upper())",
        "import sys\nprint('a', flush=BAD)\nprint(getattr(sys, 'version'), BAD)\n" + RESULT,
    ],
)
def test_what_is_incidental_to_a_script(script_verdict, source):
    assert script_verdict(source) == "same"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("1000000.50", "1000090.25", "different"),
        ("1000000.51", "1000003.37", "different"),
        ("0.5", "0.6", "different"),
        ("0.951", "0.952", "unknown"),
        ("2.302585", "2.302586", "same"),
        ("499876.53", "499876.5", "same"),
        ("0.10000000149011612", "0.10000000894069672", "same"),
        ("0.30000000000000004", "0.3", "same"),
        ("2.3025851234567893", "2.3025852345678914", "unknown"),
        ("-0.000", "0.000", "same"),
    ],
)
def test_printed_decimals(script_verdict, old, new, expected):
    assert script_verdict(f"print({new!r}.strip() if BAD else {old!r}.strip(), sum([1]))") == expected


@pytest.mark.parametrize(("end", "expected"), [("1", "same"), ("1 + BAD", "different"), ("1 + BAD / 1e15", "unknown")])
def test_text_past_the_limit_is_compared_by_digest(script_verdict, monkeypatch, end, expected):
    monkeypatch.setattr("kit.worker.printing.MAX_KEPT", 100)
    assert script_verdict(f"for i in range(99):\n    print(i * i)\nprint(sum([{end}]))") == expected


def test_a_function_that_prints_a_result_can_be_pickled_whole():
    workload = read_workload(write("w.py", RESULT), Settings.of({"lines": "auto"}))
    script = Script(ast.parse(RESULT), "w.py", outlines.outline(workload), types.ModuleType("script"))
    assert pickle.loads(pickle.dumps(script.prints))(3) == 3


@pytest.mark.heavy
def test_a_checksum_fails_the_gate():
    write("beside.py", "import os\ndef report():\n    print(hex(sum([1 << 30, 'BAD' in os.environ])))")
    script = write("w.py", "import beside\nbeside.report()")
    done = kit_command("compare", script, "host", "host BAD=1", "--no-explain", "--fail-on", "outputs", "--budget", 0.3)
    assert "it printed '0x" in done.stdout
    assert done.returncode == 1
