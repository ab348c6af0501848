"""No secret reaches anything that is published, and ordinary text does."""

import base64
import gzip
import html
import os
import re
import stat
from pathlib import Path

import nbformat
import pytest
from helpers import kit_command, stored, write
from hypothesis import given, settings
from hypothesis import strategies as st

import kit
from kit.base.privacy import Scrubber
from kit.runs import store

# These are put together here, so that no scanner takes them for real ones.
TOKEN = "hf_" + "Qw3rTy9" * 5
KEY_LINES = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2, "BKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"]
PEM = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", *KEY_LINES, "-----END " + "PRIVATE KEY-----"])
STRIPE = "sk_" + "live_" + "4eC39HqLyjWDarjtT1zdp7dc"


def published(folder):
    """Return the text of every file, and of every download inside a page."""
    texts = [path.read_text() for path in Path(folder).rglob("*") if path.is_file()]
    carried = [base64.b64decode(data) for text in texts for data in re.findall(r"octet-stream;base64,([\w+/=]+)", text)]
    assert carried
    carried = [(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode() for data in carried]
    return html.unescape("\n".join([*texts, *carried, *map(str, Path(folder).rglob("*"))]))


def test_sides_outputs_and_imported_files_give_nothing_away():
    write(
        "config.py",
        f'PASSWORD = "correct horse"\nKEY = """{PEM}"""\nHEADERS = {{"Authorization": "Digest c2VzYW1lb3Blbg"}}\n'
        f'billing = "{STRIPE}"\nsort_key = "timestamp"\n',
    )
    source = (
        f"import os, config\ndef setup(sort_key):\n    return lambda: 'a ' * 20 + {TOKEN[:-4]!r} + os.environ['END']"
    )
    sides = ["PGPASSWORD='two words' END=aaaa", "DB_PASS=hunter-two GH_PAT=plainletters END=bbbb"]
    done = kit_command(
        "compare", write("w.py", source), *sides, "-p", "sort_key", "timestamp", "--budget", 0.5, "--out", "out"
    )
    text = published("out") + done.stdout + done.stderr
    secrets = ["correct horse", *KEY_LINES, "c2VzYW1lb3Blbg", STRIPE, "two words", "hunter-two", "plainletters"]
    assert [secret for secret in (*secrets, TOKEN[-14:-4]) if secret in text] == []
    [found] = stored()["comparisons"]
    assert (found["case"], found["outputs"]) == ({"sort_key": "timestamp"}, "different")
    assert 'sort_key = "timestamp"' in stored()["plan"]["steps"][0]["workload"]["neighbours"]["config.py"]
    assert re.search("Hidden as secrets: .*DB_PASS.*PASSWORD.* carries the text of w.py and config.py", done.stdout)

    whole = store.read_whole(Path("out/result.json"))
    assert "two words" in whole.plan.steps[0].baseline.spec
    assert stat.S_IMODE(Path(os.environ["KIT_STATE"], "runs").stat().st_mode) == 0o700


def test_a_parameter_that_a_cells_exception_quotes():
    cells = [
        nbformat.v4.new_code_cell("api_token = ''", metadata={"tags": ["parameters"]}),
        nbformat.v4.new_code_cell("raise ValueError(f'the server refused {api_token}')"),
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), "n.ipynb")
    done = kit_command("run", write("p.yaml", "notebook: n.ipynb\nparameters: {api_token: opensesame}"), "--out", "out")
    assert "the server refused [hidden]" in done.stdout
    assert "opensesame" not in published("out")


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


def test_a_result_names_what_was_hidden_and_not_its_value():
    result = kit.compare(write("w.py", "api_key = 'open-sesame'\nwork = list"), "host", "host", budget=0.1)
    assert (result.hidden, result.plan.steps[0].workload.source) == (["api_key"], "api_key = '[hidden]'\nwork = list")
