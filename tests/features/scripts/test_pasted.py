import ast
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kit.base.errors import InputError
from kit.features.scripts.pasted import as_python, from_notebook
from kit.inputs.timing_magics import timed_lines

seeded = settings(derandomize=True, deadline=None)


def read(text):
    return as_python(text, "paste.txt")


@pytest.mark.parametrize(
    "text",
    ["x = 1\r\ny = 2", "s = '''\n```\n>>> 1\n%time f()\n'''\n", "await f()\n", "# %%\nx = '\u00a0'\n", "x = (1\n%y)"],
)
def test_python_comes_back_unchanged(text):
    assert read(text).source == text


def test_plain_python_does_not_import_ipython():
    code = "import sys; from kit.features.scripts import pasted; pasted.as_python('x = 1', 'a')"
    code += "; print('IPython' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("Try:\n```python\nx = 1\n```\nthen\n~~~\ny = 2\n~~~\n```\ntook 3 s\n```", "\n\nx = 1\n\n\n\ny = 2\n"),
        ("    if a:\n        b()\n", "if a:\n    b()\n"),
        ("if a:\n\u00a0\u00a0b()", "if a:\n  b()\n"),
        (">>> for n in a:\n...     f(n)\n...\n1\n...\n>>> g()\n>>> exit()", "for n in a:\n    f(n)\n\n\n\ng()\n"),
        ("$ python\nPython 3.12.1\n>>> x = 1", "\n\nx = 1\n"),
        ("import a\n>>> a.f()\n3", "import a\na.f()\n"),
        ("f()\n>>> 0.3 s\ng()", "f()\n\ng()\n"),
        ("In [1]: x = 1\nIn [2]: x\nOut[2]: 1", "x = 1\nx\n"),
        ("In [1]: def f():\n   ...:     pass\n\nIn [2]: timeit f()", "def f():\n    pass\n\nf()  # %timeit\n"),
        ("In [1]: %%time\n   ...: f()\nWall time: 1 s\nIn [2]: g()", "# %%time\nf()\n# %%\ng()\n"),
        ("In [1]: %%time\n   ...: f()\nIn [2]: g()", "# %%time\nf()\n# %%\ng()\n"),
        ("%timeit -n 10 -r3 -q f(-n)\n1.2 ms ± 3 µs per loop", "f(-n)  # %timeit\n"),
        ("%timeit -x", "-x  # %timeit\n"),
        ("t = %timeit -o f()", "f()  # %timeit\n"),
        ("y = %time f()", "y = f()  # %time\n"),
        ("%time f(1, \\\n2)\ng()", "f(1,  2)  # %time\n\ng()\n"),
        ("for n in a:\n    %timeit f(n)\n    !ls", "for n in a:\n    f(n)  # %timeit\n    pass  # left out: !ls\n"),
        ("%%timeit -n 1 x = []\nx.sort()", "x = []  # %%timeit\nx.sort()\n"),
        ("s = '''\n%time a\n>>> b\n'''\n%time f()", "s = '''\n%time a\n>>> b\n'''\nf()  # %time\n"),
        ("%env A=b c\nf?", "__import__(\"os\").environ['A'] = 'b c'\n# left out: f?\n"),
        ("%%bash\nrm x\n# %%\nf()", "# left out: %%bash \n# left out: rm x\n# %%\nf()\n"),
        ('$ time python3 -c "import a; a.f(\\"b\\")"\nreal 0m1s', 'import a; a.f("b")\n'),
        ("uv run --with a python -X importtime -c '\nimport a\na.f()\n' 2>&1 | tail", "\nimport a\na.f()\n"),
        ('python -m timeit -n 5 -s "import a" \\\n  "a.f()"', "import a\na.f()  # %timeit\n"),
        ("python -m timeit 'for n in a:' '  f(n)'", "# %%timeit\nfor n in a:\n  f(n)\n"),
        ("python - <<'END'\nimport a\nEND\ndone", "\nimport a\n"),
    ],
)
def test_pasted_forms(text, source):
    assert read(text).source == source
    assert read(source).source == source


def test_a_script_that_uses_the_result_of_timeit_still_runs():
    names = {}
    exec(read("t = %timeit -o sum([])\nshown = f'{t.average:.2f}'").source, names)
    assert names["shown"] == "nan"


def test_only_index_requirements_are_taken():
    script = read(
        "!pip install -q 'a[x]>=1' -i https://example.invalid/simple b==2 ./c d.whl git+https://example.invalid/e\n"
        "%pip install --upgrade-strategy eager -r needs.txt f 'g @ file:///g' h===../h\n"
        "$ uv pip install i && echo done\nuv add j\n!curl example.invalid\nimport a"
    )
    assert script.requirements == ("a[x]>=1", "b==2", "f", "i", "j")
    assert all(word in " ".join(script.notes) for word in ("-i", "./c", "d.whl", "git+", "curl"))
    assert len(ast.parse(script.source).body) == 1


def test_a_header_is_read():
    script = read('# /// script\n# requires-python = ">= 3.10"\n# dependencies = ["a<2", "-e ."]\n# ///\nimport a\n')
    assert (script.requirements, script.python, len(script.notes)) == (("a<2",), ">= 3.10", 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```python\nx = 1\nx = = 2\n```", "paste.txt, line 3: .*x = = 2"),
        (">>> x = 1\n1\n>>> f(]", "paste.txt, line 3"),
        ("python -c 'a()'\npython -c 'b()'", "line 2: .*second command"),
        ("# /// script\n# dependencies = 3\n# ///\n", "line 1: .*not a list"),
        ("x = " + "-" * 100_000 + "1", "nested too deeply"),
    ],
    ids=range(5),
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("source", "timed"),
    [
        ("a()  # %timeit\nfor n in x:\n    b(\n    )  # slow  # %time\n", [(1, 1, True), (3, 4, False)]),
        ("s = '# %timeit'\n# %timeit f()\n# %timeit\nt = '''\n# %%time\n'''\nf()\n", []),
        ("a()\n# %%time\nb()\nif c:\n    d()\n# %%\ne()\n# %%timeit\nf()\n", [(3, 5, False), (9, 9, True)]),
        ("# %%time\na()\nx = []  # %%timeit\nx.sort()\n# %%time\n", [(2, 2, False), (4, 4, True)]),
    ],
)
def test_markers(source, timed):
    assert timed_lines(source) == timed


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": kind, "source": source} for kind, source in cells]})


def test_a_notebook():
    text = notebook(("markdown", "Hi!"), ("code", "%pip install a"), ("code", ["%%time\n", "f()"]), ("code", "g()"))
    script = from_notebook(text, "n.ipynb")
    assert script.source == "# %%\n# left out: %pip install a\n# %%\n# %%time\nf()\n# %%\ng()\n"
    assert (script.requirements, timed_lines(script.source)) == (("a",), [(5, 5, False)])


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "line 1"), ("[]", "format 4"), (notebook(("raw", ""), ("code", "x = 1\nf(")), "cell 2, line 2")],
)
def test_a_broken_notebook(text, message):
    with pytest.raises(InputError, match=f"n.ipynb.*{message}"):
        from_notebook(text, "n.ipynb")


PIECES = [
    *("\n", "\n", "\n", " ", "    ", "\\", "'", '"', "'''", "(", ")", "#", "\0", "\f", "\r", "?", "!", "%", "=", "```"),
    *(">>> ", "... ", "In [1]: ", "%timeit ", "%%time", "%%bash", "x = ", "f()", "if x:", "python -c ", "python <<E"),
    *("python -m timeit ", "pip install ", "$ ", "-o ", "# /// script", "# ///", "%env "),
]


@settings(seeded, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_becomes_python_or_is_refused(text):
    try:
        source = read(text).source
    except InputError as error:
        assert str(error).startswith("paste.txt, line ")
    else:
        ast.parse(source)
        timed_lines(source)
        assert read(source).source == source
