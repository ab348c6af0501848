"""No secret reaches anything that is published, and ordinary text does."""

import base64
import gzip
import html
import json
import os
import random
import re
import stat
import string
import subprocess
import sys
import uuid
from pathlib import Path

import nbformat
import pytest
import simulated
from helpers import kit_command, publish, stored, write
from hypothesis import given, settings
from hypothesis import strategies as st

import kit
from kit.api import view_of
from kit.base.privacy import Scrubber
from kit.base.withholding import Withheld
from kit.model.comparison import Failure
from kit.model.settings import Settings
from kit.notebook.matrix.staleness import refuse_stale
from kit.pipeline import store
from kit.report import downloads

# These are put together here, so that no scanner takes them for real ones.
TOKEN = "hf_" + "Qw3rTy9" * 5
KEY_LINES = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2, "BKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"]
PEM = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", *KEY_LINES, "-----END " + "PRIVATE KEY-----"])
STRIPE = "sk_" + "live_" + "4eC39HqLyjWDarjtT1zdp7dc"
# No scanner would know any of these.
UNNAMED = ["Vx81kq2Lm7", "plain words here", "Rt55/nb20aa", "inacomment", "Hh3j9s0w1e", "onthefailingline"]
CONFIG = f"""
LOGIN = ("svc", "{UNNAMED[0]}")
PHRASE = "{UNNAMED[1]}"
DSN = "db.invalid;svc;{UNNAMED[2]}"
# The other login is {UNNAMED[3]}
SETTINGS = '''
db:
  second: {UNNAMED[4]}
'''
"""
QUICK = {"budget": 0.1, "margin": "50%", "metric": "time"}
PATH_TOKEN = "k3J9x0QpLm27ZzAb"


def leaked(text, *others):
    return [secret for secret in (*UNNAMED, *others) if secret in text]


def published(folder):
    """Return the text of every file, and of every download inside a page."""
    texts = [path.read_text() for path in Path(folder).rglob("*") if path.is_file()]
    carried = [base64.b64decode(data) for text in texts for data in re.findall(r"octet-stream;base64,([\w+/=]+)", text)]
    assert carried
    carried = [(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode() for data in carried]
    return html.unescape("\n".join([*texts, *carried, *map(str, Path(folder).rglob("*"))]))


@pytest.mark.heavy
def test_sides_outputs_and_attached_files_give_nothing_away():
    write(
        "config.py",
        f'PASSWORD = "correct horse"\nKEY = """{PEM}"""\nHEADERS = {{"Authorization": "Digest c2VzYW1lb3Blbg"}}\n'
        f'billing = "{STRIPE}"\nsort_key = "timestamp"\n',
    )
    source = (
        f"import os, config\ndef setup(sort_key):\n    return lambda: 'a ' * 20 + {TOKEN[:-4]!r} + os.environ['END']"
    )
    sides = ["PGPASSWORD='two words' END=aaaa", "DB_PASS=hunter-two GH_PAT=plainletters END=bbbb"]
    options = ["-p", "sort_key", "timestamp", "--attach", "config.py", "--budget", 0.5, "--out", "out"]
    done = kit_command("compare", write("w.py", source), *sides, *options)
    text = published("out") + done.stdout + done.stderr
    secrets = ["correct horse", *KEY_LINES, "c2VzYW1lb3Blbg", STRIPE, "two words", "hunter-two", "plainletters"]
    assert [secret for secret in (*secrets, TOKEN[-14:-4]) if secret in text] == []
    [found] = stored()["comparisons"]
    assert (found["case"], found["outputs"]) == ({"sort_key": "timestamp"}, "different")
    assert 'sort_key = "timestamp"' in stored()["plan"]["steps"][0]["workload"]["attached"][0]["text"]
    assert re.search("Hidden as secrets: .*DB_PASS.*PASSWORD.* carries the text of w.py and config.py", done.stdout)

    whole = store.read_whole(Path("out/result.json"))
    assert "two words" in whole.plan.steps[0].baseline.spec
    assert stat.S_IMODE(Path(os.environ["KIT_STATE"], "runs").stat().st_mode) == 0o700


@pytest.mark.heavy
def test_a_parameter_and_a_local_file_that_a_cells_exception_quotes():
    cells = [
        nbformat.v4.new_code_cell("api_token = ''", metadata={"tags": ["parameters"]}),
        nbformat.v4.new_code_cell("import config\nconfig.connect(api_token)"),
    ]
    write("config.py", CONFIG + "def connect(token):\n    raise ValueError(f'the server refused {token} at {DSN}')")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), "n.ipynb")
    done = kit_command("run", write("p.yaml", "notebook: n.ipynb\nparameters: {api_token: opensesame}"), "--out", "out")
    assert "the server refused [hidden]" in done.stdout
    assert leaked(published("out"), "opensesame") == []


@pytest.mark.parametrize(
    "code",
    [
        'df.sort_values(sort_key="timestamp_2024")',
        'SORT_KEY = "timestamp"',
        'EOS_TOKEN = "</s>"; token = "the"; forward_pass = "fused"; pat = "a+b"',
        'cache_key="resnet50_batch32_fp16"',
        'os.environ["TOKENIZERS_PARALLELISM"] = "false"',
        'password = os.environ["PASSWORD"]',
        "nvidia-cublas-cu12==12.4.5.8",
        "commit 0e83c440a1b2c3d4e5f60718293a4b5c6d7e8f90",
        'author = "Basic statistics"',
        'connect(password="", host="db")',
        'URL_PAT = r"https?:.+"; NEXT_TOKEN = "hello"',
        "connect(host=host, password=password)",
    ],
)
def test_ordinary_text_stays(code):
    assert Scrubber().whole({"text": code}) == {"text": code}


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ('PASSWORD   = """hunter2"""', 'PASSWORD   = """[hidden]"""'),
        ('"host=db password=hunter2"', '"host=db password=[hidden]"'),
        ('PASSWORD = "$uper5ecret"', 'PASSWORD = "[hidden]"'),
        ('import secrets\nSECRET_KEY = "secret"', 'import secrets\nSECRET_KEY = "[hidden]"'),
    ],
)
def test_just_the_secret_is_hidden(text, scrubbed):
    assert Scrubber().whole({"text": text}) == {"text": scrubbed}


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from([*"'\"\\ =:\n@", "PASSWORD", "api_key", "--token", "x1y2z3w4", "://", TOKEN, "Bearer "])
    ).map("".join)
)
def test_any_text_is_scrubbed_to_an_end(text):
    assert " " + TOKEN not in Scrubber().whole({"text": text})["text"]


@pytest.mark.heavy
def test_a_result_names_what_was_hidden_and_not_its_value():
    result = kit.compare(write("w.py", "api_key = 'open-sesame'\nwork = list"), "host", "host", budget=0.1)
    assert (result.hidden, result.plan.steps[0].workload.source) == (["api_key"], "api_key = '[hidden]'\nwork = list")


def unmeasured(workload, **options):
    """Store a result with this workload's plan and simulated samples."""
    result = simulated.result([{}])
    result.plan = kit.plan(workload, "host", "host A=1", **options)
    return publish(result, Path("out"))


def downloads_of(result):
    return {file.name: file.data.decode() for file in downloads.other_files(view_of(result))[0]}


@pytest.mark.heavy
def test_an_exception_inside_an_imported_file_shows_its_place_and_none_of_its_text(monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "out/job.md")
    failing = f"""
import warnings
def connect():
    print(LOGIN, SETTINGS.split()[-1])
    warnings.warn(PHRASE)  # {UNNAMED[3]}
    raise OSError(f"the server refused {{DSN.split(';')[-1]}}")  # {UNNAMED[5]}
"""
    write("config.py", CONFIG + failing)
    write("lib/late.py", "def call(function):\n    function()  # foundonlybypath")
    source = "import sys, config\nsys.path.append('lib')\nimport late\ndef work():\n    late.call(config.connect)"
    with pytest.raises(kit.RunError):
        kit.compare(write("w.py", source), "host", "host A=1", out="out", check=True, **QUICK)
    result = kit.load("out")
    assert leaked(published("out") + json.dumps(result._repr_mimebundle_()), "foundonlybypath") == []
    failure = result.main[0].failure
    assert "OSError: the server refused [hidden]" in failure.cause
    assert re.search(r'late.call\(config.connect\).*config.py", line 14, in connect', failure.log, re.DOTALL)


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("output was 'plain words h…', and is 'onlyletters'", "output was '[hidden]', and is '[hidden]'"),
        ("the baseline raised KeyError: 'some_setting'", None),
        ("ValueError: no such model", None),
        ("    import numpy\n    k='ab'", "    import numpy\n    [hidden]"),
    ],
)
def test_a_cut_value_is_hidden_and_what_explains_an_error_stays(text, public):
    source = (
        "import numpy\nk='ab'\nW = ['baseline', 'onlyletters', k['some_setting']]\nraise ValueError('no such model')"
    )
    assert Withheld([CONFIG + source], ["import numpy"]).text(text) == (public or text)


@pytest.mark.heavy
def test_an_imported_file_is_listed_and_the_script_takes_it_from_beside_itself():
    write("bench/config.py", CONFIG + "import sys\nsys.exit('imported')")
    result = unmeasured(write("bench/w.py", "import config\nwork = list"))
    assert leaked(published("out")) == []
    assert re.search(
        r"text of w.py. It leaves out bench/config.py.*attach=\['bench/config.py'\]", view_of(result).privacy()
    )
    script = write("elsewhere/repro.py", downloads_of(result)["repro.py"])
    assert "does not carry config.py" in subprocess.run([sys.executable, script], capture_output=True, text=True).stderr
    Path("bench/config.py").rename("elsewhere/config.py")
    assert subprocess.run([sys.executable, script], capture_output=True, text=True).stderr == "imported\n"


def test_attached_files_are_carried_and_scanned():
    write("app/__init__.py", "")
    write("app/model.py", "DEPTH = 12")
    write("app/unused.py", CONFIG)
    write("config.py", CONFIG)
    attach = ["app", Path(write("metrics", f"login with {TOKEN}")), write("repro.py", "mine")]
    result = unmeasured(write("w.py", "import app.model, config\nwork = list"), attach=attach)
    files = downloads_of(result)
    assert [files[name] for name in ("app/model.py", "metrics", "attached-repro.py")] == [
        "DEPTH = 12",
        "login with [hidden]",
        "mine",
    ]
    assert "DEPTH = 12" in files["repro.py"]
    assert leaked(published("out"), TOKEN) == []
    assert downloads_of(kit.load("out/report.html")) == files


@pytest.mark.parametrize(
    ("name", "data", "problem"),
    [
        ("gone.txt", None, "no such file"),
        ("big.txt", b"x" * (2**20 + 1), "larger than the limit of 1 MiB"),
        ("image.png", b"\x89PNG\r\n\x1a\n\xff\xfe", "carries only text"),
        ("table.bin", b"mostly text\0", "it is binary"),
        ("data", None, "it is a folder, and the workload imports no file in it"),
        (os.devnull, None, "not a regular file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_attached_is_refused_before_anything_runs(name, data, problem):
    write("data/rows.csv", "1")
    if data:
        Path(name).write_bytes(data)
    with pytest.raises(kit.InputError, match=f"Cannot attach {name}.*{problem}"):
        kit.plan(write("w.py", "work = list"), "host", "host", attach=name)


def test_a_change_to_an_unpublished_file_is_noticed_and_attaching_it_is_no_change():
    def digest(**options):
        return kit.plan("w.py", "host", "host A=1", **options).digest()

    write("config.py", "PIN = '1234'")
    public = unmeasured(write("w.py", "import config\nwork = list"))
    before = digest()
    assert digest(attach="config.py") == before
    refuse_stale([public], Path("out"))
    write("config.py", "PIN = '1235'")
    assert digest() != before
    with pytest.raises(kit.InputError, match="has changed"):
        refuse_stale([public], Path("out"))


@pytest.mark.parametrize(
    ("url", "public"),
    [
        (f"https://dl.invalid/{PATH_TOKEN}/acme/python/simple/", "https://dl.invalid/[hidden]/acme/python/simple/"),
        (f"https://dl.invalid/{PATH_TOKEN}.", "https://dl.invalid/[hidden]."),
        (f"https://c.invalid/t/ab-{uuid.UUID(int=7**45)}/main", "https://c.invalid/t/[hidden]/main"),
        (
            "https://dl.invalid/qwhzkvnrplxmtbdsaf/a-1.0-py3-none-any.whl",
            "https://dl.invalid/[hidden]/a-1.0-py3-none-any.whl",
        ),
        (
            "https://dl.invalid/a.whl?sv=2&t=opensesame#sha256=0a1b2c3d4e",
            "https://dl.invalid/a.whl?sv=2&t=[hidden]#sha256=0a1b2c3d4e",
        ),
        ("postgresql://svc:with/slash@db.invalid/x", "postgresql://db.invalid/x"),
        (r"C:\Users\someone\data.csv", r"~\data.csv"),
        ("git+https://git.invalid:8443/acme/toy.git@0e83c440a1b2c3d4e5f60718293a4b5c6d7e8f90", None),
        ("https://github.com/acme/toy/archive/0e83c440a1b2c3d4e5f60718293a4b5c6d7e8f90.zip", None),
        ("https://dl.invalid/whl/nightly/cu121/torch-2.4.0.dev20240101%2Bcu121-cp311-cp311-linux_x86_64.whl", None),
        ("http://127.0.0.1:8080/artifactory/api/pypi/scientific-python-nightly-wheels/simple", None),
        ("http://images.invalid/val2017/000000039769.jpg?raw=true", None),
        ("f'https://api.invalid/{account}/items?query={query}'", None),
    ],
)
def test_a_url_keeps_what_reads_as_a_name(url, public):
    assert Scrubber().whole({"text": url}) == {"text": public or url}


@pytest.mark.parametrize(
    "letters", [string.ascii_letters + string.digits + "-_", "0123456789abcdef", string.ascii_lowercase]
)
def test_random_tokens_in_a_path_are_hidden(letters):
    draw, scrubber = random.Random(0), Scrubber()
    urls = [f"https://dl.invalid/{''.join(draw.choices(letters, k=20))}/simple" for _ in range(500)]
    assert sum("[hidden]" in scrubber.text(url) for url in urls) >= 495


def test_a_token_in_a_url_is_gone_wherever_it_stands():
    index = f"https://dl.invalid/{PATH_TOKEN}/simple"
    wheel = f"https://dl.invalid/{PATH_TOKEN[::-1]}/toy-2.0-py3-none-any.whl"
    result = simulated.result([{"n": 1}, {"n": 2}], label=wheel)
    result.plan.steps[0] = result.plan.steps[0].model_copy(update={"settings": Settings(index=index)})
    result.plan.command = f"kit compare w.py {wheel} --index {index}"
    result.environments["2.0"].sources["toy"] = wheel
    result.environments["2.0"].left_out[f"other @ https://dl.invalid/{PATH_TOKEN.swapcase()}/other"] = "it is gone"
    result.comparisons[1].fail(Failure(kind="install", cause="refused", log=f"GET /{PATH_TOKEN}/simple/toy: 403"))
    publish(result, Path("out"))
    assert leaked(published("out"), PATH_TOKEN, PATH_TOKEN[::-1], PATH_TOKEN.swapcase()) == []
