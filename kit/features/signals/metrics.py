"""Claims from two sets of measured values: a pair of metrics files, or the two commits of a bisection."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kit.base.errors import InputError
from kit.features.signals.claims import Claim, Signal
from kit.features.signals.keys import noted, read_claim

THRESHOLDS = {"model": 0.07, "optimizer": 0.10}
ONLY_CONTROL = "It was no longer run on the later commit, so there is no change to read."
ONLY_TREATMENT = "It was newly added on the later commit, so there is no change to read."


def number(value: object) -> float | None:
    """Return a finite number, whether it was stored as one or as text."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        result = float(value)
    except (OverflowError, ValueError):
        return None
    return result if math.isfinite(result) else None


def change(before: object, after: object) -> float | None:
    """Return the relative change between two measurements, where there is one."""
    old, new = number(before), number(after)
    if old is None or new is None or old <= 0 or new < 0:
        return None
    return number((new - old) / old)


def compare(control: Mapping[str, object], treatment: Mapping[str, object]) -> list[Claim]:
    """Return a claim for every key on either side."""
    claims = []
    for test in {**control, **treatment}:
        if test not in treatment or test not in control:
            claims.append(read_claim(test, note=ONLY_CONTROL if test in control else ONLY_TREATMENT))
        elif (delta := change(control[test], treatment[test])) is None:
            values = f"{control[test]!r:.100} and {treatment[test]!r:.100}"
            claims.append(read_claim(test, note=f"No change follows from the values {values}."))
        else:
            claim = read_claim(test, delta)
            threshold = THRESHOLDS.get(claim.kind)
            if threshold and abs(delta) <= threshold:
                claim = noted(claim, f"This is within {threshold:.0%}, so TorchBench would not report it.")
            claims.append(claim)
    return claims


def read_metrics(control: tuple[Path, str], treatment: tuple[Path, str]) -> Signal:
    """Compare two metrics files, each given with its text."""
    old, new = _document(*control), _document(*treatment)
    if not old["metrics"].keys() & new["metrics"].keys():
        raise InputError(f"{control[0]} and {treatment[0]} share no test. Give two runs of one benchmark.")
    notes = ["Every key of the two files is listed, however small its change."]
    for what, first, second in (
        ("benchmarks", _text(old, "name"), _text(new, "name")),
        ("devices", _text(old.get("environ"), "device"), _text(new.get("environ"), "device")),
    ):
        if first and second and first != second:
            notes.append(f"The files come from different {what}: {first} and {second}.")
    return Signal(
        tuple(compare(old["metrics"], new["metrics"])),
        notes=tuple(notes),
        baseline_version=_text(old.get("environ"), "pytorch_version"),
        version=_text(new.get("environ"), "pytorch_version"),
        baseline_commit=_text(old.get("environ"), "pytorch_git_version"),
        commit=_text(new.get("environ"), "pytorch_git_version"),
    )


def _text(mapping: object, key: str) -> str | None:
    value = mapping.get(key) if isinstance(mapping, dict) else None
    return (value.strip() or None) if isinstance(value, str) else None


def _document(path: Path, text: str) -> dict[str, Any]:
    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in pairs:
            if key in result and result[key] != value:
                raise InputError(f"{path} gives {key!r} two different values. Remove one.")
            result[key] = value
        return result

    advice = "Two files must both be TorchBench metrics JSON: the control, then the treatment."
    try:
        document = json.loads(text, object_pairs_hook=members, parse_int=float)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not JSON ({error.msg}). {advice}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. {advice}") from None
    if not (isinstance(document, dict) and isinstance(document.get("metrics"), dict)):
        raise InputError(f'{path} has no "metrics" object. {advice}')
    return document
