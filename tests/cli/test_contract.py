"""What `kit compare` stores and prints, with all its features."""

from pathlib import Path

from helpers import kit_command, stored


def test_the_contract(house):
    done = kit_command(
        "compare", "slow.py", "toy==1.0", "toy==1.*", "toy==2.0", "--out", "out", "--check", "--margin", "50%"
    )
    assert done.returncode == 1, done.stderr
    data = stored()
    same, slower = data["comparisons"]
    assert (data["format"], data["complete"], same["verdict"]) == (1, True, "unchanged")
    assert (slower["baseline"], slower["candidate"], slower["verdict"]) == ("toy==1.0", "toy==2.0", "regressed")
    time = slower["metrics"]["time"]
    assert 1.5 < time["low"] < time["ratio"] < time["high"]
    assert (time["unit"], time["pairs"], slower["outputs"]) == ("s", len(slower["pairs"]), "same")
    assert (slower["suspects"][0]["name"], slower["suspects"][0]["file"]) == ("run", "toy/__init__.py")
    assert same["imported"]["candidate"]["toy"]["version"] == "1.1"
    assert {path.name for path in Path("out").glob("[!.]*")} == {
        "report.html",
        "summary.md",
        "result.json",
        "fix.patch",
    }
    assert "toy 2.0 regressed" in done.stdout
