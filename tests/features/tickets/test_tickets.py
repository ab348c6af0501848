import contextlib
import http.server
import io
import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.version import Version
from planted import serving

from kit.base.errors import InputError, RunError
from kit.features.scripts.pasted import Script
from kit.features.tickets.fetching import ticket_text
from kit.features.tickets.page import MAX_TICKET
from kit.features.tickets.ticket import Found, read_ticket
from kit.model.frontend import Frontend, using

seeded = settings(derandomize=True, deadline=None)

CODE = "import toy\n\ntoy.run(3)\n"
URL = "https://github.com/makers/toy/issues/7"


def fenced(code=CODE, language="python"):
    return f"\n```{language}\n{code}```\n"


def read(text, **arguments):
    with using(Frontend("command")):
        return read_ticket(text, **arguments)


def values(*found):
    return tuple(each and each.value for each in found)


@pytest.mark.parametrize(
    ("prose", "choices"),
    [
        ("4x slower after 1.2.6 -> 1.3.0, 2.5 s a call", "==1.2.6 ==1.3.0"),
        ("It changed between 1.2.* and 1.3.x. Tried numpy version 2.4 & 2.7.", "==1.2.* ==1.3.*"),
        ("I moved toy from 1.2 to 1.3 on Python 3.12 (not 3.11), CUDA 12.4, Ubuntu 22.04.", "==1.2.* ==1.3.*"),
        ("toy 1.3.0 ist viel langsamer als toy 1.2.0.", "==1.2.0 ==1.3.0"),
        ("Works on 1.2.0, but 1.3.0 is slow. Fixed in 1.4.1.", "==1.2.0 ==1.3.0 ==1.4.1"),
        ("Slow since 1.3.0.", "<1.3.0 ==1.3.0"),
        ("Slow since 1.3.0, and still on 1.3.2.", "<1.3.0 ==1.3.0 ==1.3.2"),
        ("Pinning toy<1.3 helps.", "<1.3 ==1.3.*"),
        ("Pinning toy<1.3 helps.\n\n- toy version: 1.3.2", "<1.3 ==1.3.2"),
        ("A regression in 1.3.0.", "<1.3.0 ==1.3.0 >1.3.0"),
        ("It was fine on 1.1.0.\n\n- toy version: 1.3.2", "==1.1.0 ==1.3.2"),
        ("toy : 2.0.1\n### Prior Performance\nA blink on 1.9.0.", "==1.9.0 ==2.0.1"),
        ("A gap between `1.3.0<=toy<=1.3.1` and `1.1.0<=toy<=1.2.6`.", "==1.1.0 ==1.2.6 ==1.3.0 ==1.3.1"),
        ("Fast: 1.1.0-1.2.6\nSlow: 1.3.0-1.3.2", "==1.1.0 ==1.2.6 ==1.3.0 ==1.3.2"),
        ("From 1.2.0 to 1.3.0.\n[@other]\nFor me, from 0.8.0 to 0.9.0.", "==1.2.0 ==1.3.0"),
        ("Slow on 1.3.0.\n[@other]\nIt is fine on 1.1.0.", "==1.1.0 ==1.3.0"),
    ],
)
def test_the_versions_to_measure(prose, choices):
    ticket = read(f"A title\n{URL}\n{prose}{fenced()}")
    assert (ticket.package.value, " ".join(values(*ticket.choices)), ticket.problems) == ("toy", choices, [])


@pytest.mark.parametrize(
    ("prose", "good", "bad"),
    [
        ("toy 1.3.0 is slower than 1.2.0.", "1.2.0", "1.3.0"),
        ("Slower after 1.3.0 -> 1.2.0", "1.3.0", "1.2.0"),
        ("1.2.0: 5 s\n1.3.0: 1 s", "1.3.0", "1.2.0"),
        ("| 1.1.0 | 10 ms |\n| 1.2.0 | 11 ms |\n| 1.3.0 | 0.2 s |\n| 1.4.0 | 0.21 s |", "1.2.0", "1.3.0"),
        ("I have tried 1.2.5, 1.2.6, 1.3.0 and 1.3.2.", "1.2.6", "1.3.0"),
        ("Between 1.2.0 and 1.3.0.\n\n- toy version: 1.4.2", "1.2.0", "1.3.0"),
    ],
)
def test_the_guess_for_when_measuring_shows_no_change(prose, good, bad):
    ticket = read(f"A title\n{URL}\n{prose}{fenced()}")
    assert values(ticket.good, ticket.bad) == (f"=={good}", f"=={bad}")


def test_the_release_before_is_held_in_reserve_unless_both_ends_are_named():
    assert values(*read(f"Slow\n{URL}\nA regression in 1.3.0.\n\ntoy: 1.3.2{fenced()}").reserves) == ("<1.3.0",)
    assert read(f"Slow\n{URL}\n1.2.0 -> 1.3.0{fenced()}").reserves == []


@pytest.mark.parametrize(
    "prose", ["It is slow.", "It is slow.\n\ntoy version: 1.3.0", "Slower from Python 3.11 to 3.12, with toy 1.3.0."]
)
def test_a_ticket_with_no_versions_to_compare(prose):
    text = f"A title\n{URL}\n{prose}{fenced()}"
    (problem,) = read(text).problems
    assert "Give GOOD and BAD after the ticket" in problem
    assert read(text, has_sides=True).problems == []


def test_a_one_liner_gets_a_line_for_each_statement():
    command = """python -c "import toy,time;s=time.time();toy.run(';');print(toy.__version__, time.time()-s)"\n"""
    ticket = read(f"Slow after toy 1.2.0 -> 1.3.0{fenced(command, '')}")
    assert ticket.script.source.split("\n")[1:3] == ["s=time.time()", "toy.run(';')"]


@pytest.mark.parametrize(("installed", "call"), [("1.2.0", "old"), ("1.2.9", "old"), ("1.10", "new"), ("2.0", "new")])
@pytest.mark.parametrize("ending", ["toy.{0}(text)", "x = toy.{0}(text)", "for _ in [1]:\n    toy.{0}(text)"])
def test_a_script_for_each_version(installed, call, ending, monkeypatch):
    old, new = (fenced(f"import toy\ntext = '''{name}\n!'''\n{ending.format(name)}\n") for name in ("old", "new"))
    ticket = read(f"Slow\n\nWith toy 1.10.0:{new}\nWith toy 1.2.0:{old}")
    calls = []
    toy = SimpleNamespace(**{name: lambda text, name=name: calls.append((name, text)) for name in ("old", "new")})
    monkeypatch.setitem(sys.modules, "toy", toy)
    monkeypatch.setattr("importlib.metadata.version", {"toy": installed}.get)
    exec(ticket.script.source, {})
    assert (calls, ticket.problems) == ([(call, f"{call}\n!")], [])


def test_your_own_script_changes_no_version():
    text = f"Slow\n{URL}\n1.2.0 -> 1.3.0{fenced(CODE + 'toy.walk(1.4)' + chr(10))}"
    assert read(text, script=Script("import toy\n")).choices == read(text).choices


def test_a_ticket_copied_from_the_rendered_page():
    ticket = read(
        "Training is slow from v1.3.*\n\n• toy version: 1.3.2\n• Python version: 3.12.3\n• Jax version: not installed\n"
        "• PyTorch version (GPU?): 2.7.0+cu126 (True)\n• Platform: Linux-6.1.2\n\nRun this:\n\n"
        "import toy\nimport loaders\n\nfor n in (1,\n2):\n    toy.run(loaders.get(n))\n\n"
        "toy.run(1) is the slow part.\n\nIt changed between version 1.2.* and 1.3.*. Tried pytorch 2.4 & 2.7.\n"
        "• 1.2.* takes 0.5s\n• 1.3.* takes 1min 3s"
    )
    assert ticket.script.source == "import toy\nimport loaders\n\nfor n in (1,\n2):\n    toy.run(loaders.get(n))\n"
    assert (ticket.title, ticket.script_lines, ticket.problems) == ("Training is slow from v1.3.*", (11, 16), [])
    assert values(ticket.package, ticket.good, ticket.python, *ticket.figures) == (
        "toy",
        "==1.2.*",
        "3.12.3",
        "0.5",
        "63",
    )
    assert ticket.bad == Found("==1.3.2", 3, "• toy version: 1.3.2")
    assert {name: pin.value for name, pin in ticket.pins.items()} == {"torch": "2.7.0+cu126"}


def test_a_shell_session():
    ticket = read(
        'It went from 0.1 s to 3 s.\n\n    $ pip install "toy[all]==1.3.0" helper>=2 -r more.txt ./here\n'
        '    $ time python -c "import toy"\n\npip install toy is what I did. Pinning toy<1.3 helps.'
    )
    assert (ticket.script.source, ticket.script_lines) == ("import toy\n", (4, 4))
    assert values(ticket.package, ticket.good, ticket.bad) == ("toy[all]", "<1.3", "==1.3.0")
    assert values(*ticket.installs, *ticket.figures) == ("helper>=2", "0.1", "3")


def test_the_package_is_the_one_whose_versions_differ():
    ticket = read(f"Slow\n{URL}\nWith toy 1.0.0, it is slow on helper 4.2.0 and was fine with helper 4.1.0.{fenced()}")
    assert values(ticket.package, ticket.good, ticket.bad) == ("helper", "==4.1.0", "==4.2.0")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"Slow after 1.2.0 -> 1.3.0{fenced()}", "an import name is not a package name"),
        (f"Slow\nI moved toy 1.2.0 -> toy 1.3.0 and helper 4.0.0 -> helper 4.1.0.{fenced()}", "toy and helper"),
        (f"Slow after 1.2.0 -> 1.3.0\n{URL}" + fenced("import numpy\nnumpy.ones(3)\n"), "toy and numpy"),
    ],
    ids=range(3),
)
def test_a_package_that_is_not_singled_out(text, words):
    (problem,) = read(text).problems
    assert words in problem and "--package NAME" in problem
    ticket = read(text, package="Toy")
    assert (ticket.package, values(ticket.good, ticket.bad)) == (Found("toy", 0, "given"), ("==1.2.0", "==1.3.0"))
    assert "not a package's name" in read(text, package="-e .").problems[0]


def test_a_misspelt_name_is_not_taken_for_another_package():
    ticket = read("toymaker 1.3.0 is slower than toymaker 1.2.0\nhttps://github.com/makers/toymakers/issues/7")
    assert values(ticket.package, ticket.good) == ("toymakers", "==1.2.0")


def test_colour_codes_are_not_figures():
    ticket = read(f"Slow\n{URL}\n1.2.0: \x1b[32m5 ms\x1b[0m\n1.3.0: \x1b[31m40 ms\x1b[0m{fenced()}")
    assert values(*ticket.figures) == ("0.005", "0.04")


def test_installed_metadata_names_the_package_of_an_import():
    assert read("Slow after 6.0.1 -> 6.0.2" + fenced("import yaml\nyaml.dump(1)\n")).package.value == "pyyaml"


@pytest.mark.parametrize(
    "dump",
    [
        "helper==4.1\nnumpy==2.1.3\npip==25.0\nmine @ file:///mine\n-e ./mine",
        "Package  Version\n-------  -------\nhelper   4.1\nnumpy    2.1.3\nsetuptools  75.1.0",
        "helper   4.1   pypi_0  pypi\nopenssl  3.3.2   hb9d_0  conda-forge\nnumpy  2.1.3  py312h58_0  conda-forge",
        "commit : 0691c5c\nOS-release : 6.8.0\nhelper : 4.1\nnumpy : 2.1.3\nscipy : None",
        "Toy:  1.3.0\nhelper:   4.1\nnumpy:   2.1.3\npandas:  <not installed>",
        "CUDA runtime version: 12.4.1\nCMake version: 3.1.2\n[pip3] helper==4.1\n[pip3] numpy==2.1.3",
    ],
)
def test_dumps(dump):
    ticket = read(f"Slow since toy 1.3.0{fenced()}{fenced(dump + chr(10), '')}" + "\n" * 20 + "fit: 1.25\n")
    assert {name: pin.value for name, pin in ticket.pins.items()} == {"helper": "4.1", "numpy": "2.1.3"}


def test_of_two_dumps_the_bad_one_gives_the_pins():
    ticket = read(
        f"Slow\n{URL}\ntoy==1.3.0\nhelper==4.2.0\n\nand\n\ntoy==1.2.0\nhelper==4.1.0\n{fenced()}", package="toy"
    )
    assert values(ticket.good, ticket.bad, ticket.pins["helper"]) == ("==1.2.0", "==1.3.0", "4.2.0")


@pytest.mark.parametrize(
    "block",
    [
        'Traceback (most recent call last):\n  File "a.py", line 1\n    import toy\nKeyError: 1\n',
        "import toy\n-toy.run(1)\n+    with toy.cache():\n",
        "import toy\ntoy.run(my_table)\n",
        "import toy\ndef go():\n    toy.run()\n",
        "import toy\nprint(toy.__version__)\n",
        "total = sum(range(9))\n",
    ],
)
def test_what_is_no_script(block):
    (problem,) = read(f"Slow\nIt occurs on toy v1.3.0 (not v1.2.0). I need toy 1.3.0.{fenced(block, '')}").problems
    assert all(words in problem for words in ("no runnable script", "--script FILE", "1.2.0 and 1.3.0"))


def test_blocks_that_need_each_other_are_one_script():
    timed = fenced("In [2]: %timeit toy.run(n)\n3 ms ± 1 ms per loop\n")
    text = "Slow" + fenced("import toy\nn = 3\n") + timed + timed + fenced("toy.run(self.size)\n")
    ticket = read(text + "[@other]" + fenced("toy.run(n + 1)\n"))
    assert ticket.script.source == "import toy\nn = 3\n\n# %%\ntoy.run(n)  # %timeit\n"


def test_choosing_a_script():
    other = fenced("import toy as t\nt.walk()\n")
    assert read(f"Slow\n\n[@a]{fenced()}[@b]{other}").script.source == CODE
    text = f"Slow{fenced()}{other}"
    (problem,) = read(text, has_sides=True).problems
    assert "--script 1 is lines 3-5, `import toy`; --script 2 is lines 9-10, `import toy as t`" in problem
    assert read(text, script=2).script_lines == (9, 10)
    with pytest.raises(InputError, match=r"no --script 3: .*2 runnable"):
        read(text, script=3)


def test_the_size_limit():
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read("é" * (MAX_TICKET // 2 + 1))


@pytest.mark.parametrize(
    "unit", ["(", "1.", "a 1.2.3 ", "```\n", "python -c '\n", "x = (\n", " ", "'\\", "[@a]\n", "# %%\n"]
)
def test_hostile_text_is_read_quickly(unit):
    began = time.process_time()
    flood = unit * (50_000 // len(unit))
    read(f"{flood}\nSee:\nimport toy\nx = {flood}")
    assert time.process_time() - began < 5


PIECES = [
    *("\n", "\n", "\n", " ", "    ", "```", "`", "'", "(", "\0", "\x1b", "İ", "٣", "#", ":", "|", "==", "<", "-", "/"),
    *("toy", "numpy", "1.2", "1.3.0", "v2", "1.*", " to ", "since ", "3 s", "slow ", "python ", " version: ", "[@a]"),
    *("import toy", "toy.run()", ">>> ", "%timeit ", "pip install ", "python -c ", "# /// script", URL),
]


@settings(seeded, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.text(max_size=40))
def test_any_text_gives_a_ticket_of_valid_names(text):
    ticket = read(text)
    assert ticket.problems or (ticket.script and ticket.package and ticket.good and ticket.bad)
    assert all(problem.isprintable() for problem in [*ticket.problems, ticket.title])
    for side in filter(None, (ticket.good, ticket.bad)):
        assert Requirement(ticket.package.value + side.value).url is None
    for name, pin in ticket.pins.items():
        Requirement(f"{name}=={Version(pin.value)}")


@seeded
@given(
    name=st.from_regex(r"zq[a-z]{1,6}x", fullmatch=True),
    major=st.integers(0, 2030),
    minors=st.lists(st.integers(0, 60), min_size=2, max_size=2, unique=True).map(sorted),
    wording=st.sampled_from(["{0} {1} -> {2}", "{0} {2} is slower than {1}", "Fine on {0}=={1}, but slow on {0}=={2}"]),
    paste=st.sampled_from(["```\n{}\n{}\n```", "    {}\n    {}", ">>> {}\n>>> {}", "{}\n{}", "$ python -c '{}\n{}'"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
)
def test_generated_tickets_are_read_back(name, major, minors, wording, paste, line_end):
    good, bad = (f"{major}.{minor}.1" for minor in minors)
    text = f"Slow\n\n{wording.format(name, good, bad)}.\n\n{paste.format(f'import {name}', f'{name}.run()')}\n\nThanks."
    ticket = read(text.replace("\n", line_end))
    assert values(ticket.package, ticket.good, ticket.bad) == (name, f"=={good}", f"=={bad}")
    assert (ticket.script.source, ticket.problems) == (f"import {name}\n{name}.run()\n", [])


ISSUE = "/repos/makers/toy/issues/7"
ENTERPRISE_URL = "https://127.0.0.1/makers/toy/issues/7"
COMMENTS = f"{ISSUE}/comments?per_page=100"


@pytest.fixture(scope="module")
def server():
    answers, asked = {}, []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Authorization"]))
            status, headers, body = answers[self.path]
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with serving(Handler) as url:
        yield url, answers, asked


@pytest.fixture(autouse=True)
def github(server, monkeypatch):
    url, answers, asked = server
    answers.clear()
    asked.clear()
    answers[ISSUE] = 200, {}, {"title": "Slow since 1.3.0", "body": None, "user": {"login": "a"}, "comments": 2}
    monkeypatch.setenv("GITHUB_API_URL", url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("GITHUB_ENTERPRISE_TOKEN", raising=False)
    monkeypatch.delenv("GH_ENTERPRISE_TOKEN", raising=False)
    return server


def test_sources(monkeypatch):
    Path("t.md").write_text("from a file")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("piped µs".encode())))
    assert [ticket_text(source) for source in ("t.md", "-", "a\nb")] == ["from a file", "piped µs", "a\nb"]
    with pytest.raises(InputError, match="save its text to a file"):
        ticket_text("https://example.invalid/makers/toy/issues/7")


def test_an_issue_with_paged_comments(github, monkeypatch):
    url, answers, asked = github
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "made-up")
    answers[COMMENTS] = 200, {"Link": f'<{url}/next>; rel="next"'}, [{"body": "```\nnever closed", "user": None}]
    answers["/next"] = 301, {"Location": "/moved"}, b""
    answers["/moved"] = 200, {}, [{"body": fenced().replace("\n", "\r\n"), "user": {"login": "b"}}]
    ticket = read(ticket_text("https://127.0.0.1/makers/toy/pull/7/files?w=1#top"))
    assert (ticket.title, ticket.script.source) == ("Slow since 1.3.0", CODE)
    assert values(ticket.package, ticket.good) == ("toy", "<1.3.0")
    assert asked == [(path, "Bearer made-up") for path in (ISSUE, COMMENTS, "/next", "/moved")]


def test_the_comment_that_a_url_points_at_leads(github):
    github[1][ISSUE][2]["body"] = fenced()
    other = fenced("import toy\ntoy.walk()\n")
    github[1][COMMENTS] = 200, {}, [{"id": 4, "body": "Try 0.9.0."}, {"id": 5, "body": f"From 1.1.0 on.{other}"}]
    ticket = read(ticket_text(f"{ENTERPRISE_URL}#issuecomment-5"))
    assert (values(*ticket.choices), "walk" in ticket.script.source) == (("==1.1.0", "==1.3.0"), True)
    assert read(ticket_text(f"{ENTERPRISE_URL}#issuecomment-4")).script.source == CODE
    with pytest.raises(InputError, match="has no comment 6"):
        ticket_text(f"{ENTERPRISE_URL}#issuecomment-6")


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        ((404, {}, {}), InputError, "private, set GH_ENTERPRISE_TOKEN"),
        ((401, {}, {}), InputError, "credentials"),
        ((403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "3900"}, {}), RunError, "01:05 UTC. A token"),
        ((429, {"Retry-After": "30"}, {}), RunError, "resets in 30 s"),
        ((502, {}, b""), RunError, "status 502"),
        ((200, {}, b"<html>"), RunError, "not GitHub's JSON"),
        ((200, {}, [1]), RunError, "not GitHub's JSON"),
        ((200, {"Content-Length": "99"}, b"["), RunError, "Cannot reach GitHub"),
        ((200, {}, [{"body": "x" * 600_000}] * 2), InputError, "with its comments is larger than the limit of 1 MiB"),
        ((302, {"Location": COMMENTS}, b""), InputError, "more than 30 requests"),
    ],
)
def test_github_refusals(github, answer, error, message):
    github[1][COMMENTS] = answer
    with pytest.raises(error, match=message):
        ticket_text(ENTERPRISE_URL)


def test_a_link_to_another_server_is_not_followed(github):
    visits = []

    class Other(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            visits.append(self.path)

    with serving(Other) as other:
        for answer in (200, {"Link": f'<{other}/2>; rel="next"'}, []), (302, {"Location": other}, b""):
            github[1][COMMENTS] = answer
            with pytest.raises(RunError, match="another server"):
                ticket_text(ENTERPRISE_URL)
    assert visits == []
