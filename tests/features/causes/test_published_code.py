"""What a report and its comment show of the code."""

import base64
import gzip
import html
import re
from pathlib import Path

import pytest
import simulated
from helpers import write
from still_clock import SOURCE

import kit
from kit.api import view_of
from kit.model.findings import Change, Proof
from kit.report import comment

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
def test_a_slow_local_file_is_named_and_only_a_sides_own_file_is_shown(few_restarts):
    write("clock.py", SOURCE)
    slow = "from clock import pause\n{}\ndef {}():\n    pause({} if PHRASE else 0)\n"
    for folder, seconds in (("old", 0.004), ("new", 0.02)):
        write(f"{folder}/library.py", slow.format("PHRASE = 'public'", "step", seconds))
        write(f"{folder}-site/config.py", slow.format(CONFIG, "load", seconds) + f"WHERE = 'Qq77zz{seconds}'")
    source = """
        import os, sys
        sys.path.append(os.environ["SITE"])
        import config, library
        def work():
            config.load()
            library.step()
    """
    sides = [f"PYTHONPATH={Path(name).absolute()} SITE={Path(name).absolute()}-site" for name in ("old", "new")]
    result = kit.compare(write("w.py", source), *sides, out="out", margin="50%", metric="time", proof=False)
    diffs = {suspect.name: suspect.diff for suspect in result.main[0].suspects}
    assert diffs["load"] == ""
    assert "+    pause(0.02" in diffs["step"]
    assert leaked(published("out")) == []


@pytest.mark.parametrize(("lines", "fits"), [(1, True), (1500, True), (7000, False)])
def test_the_comment_holds_the_whole_patch_or_none_of_it(lines, fits):
    result = simulated.result([{}])
    patch = "--- a/toy.py\n+++ b/toy.py\n@@ -1 +1 @@\n ```\n" + "+<b>@all</b>\n" * lines + " \n"
    result.main[0].proof = Proof(status="proven", patch=patch, changes=[Change(name="run")], undone=["run"], share=1)
    text = comment.markdown(view_of(result))
    assert (f"````diff\n{patch}````\n" in text) == fits
    assert ("too long for a comment" in text) != fits
    assert len(text) <= comment.MAX_CHARACTERS
