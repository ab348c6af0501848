"""Read the text of a TorchBench issue, raw or as pasted from its page."""

import re
from dataclasses import replace

from kit.features.signals.bisected import read_bisection
from kit.features.signals.claim_lines import UnreadableError, looks_like_claim, plain, read_line, split
from kit.features.signals.claims import Claim, Signal, unread_line
from kit.features.signals.keys import noted, read_claim
from kit.features.signals.metrics import ONLY_CONTROL, ONLY_TREATMENT

_MAX_LINE = 2000
_BUILD = re.compile(
    r"(base|control|affected|treatment) pytorch (commit|version) ?: ?\[?(?!\w+ pytorch)(\w[\w.+]*\w)?",
    re.I,
)
_TITLE = re.compile(r"(?:performance|perf) signal.* on ['\"‘“]([\w.+]+)['\"’”]", re.I)
_HEADING = re.compile(
    r"(?P<affected>affected tests)"
    r"|tests that were (?:(?P<dropped>no longer run)|(?P<added>newly added))[\w ]*"
    r"|(?P<json>result json|bisection result)"
    r"|(?P<end>runtime regressions found|github workflow|bisection workflow|cc @|torchbench ci has)",
    re.I,
)
_ONE_SIDED = {"dropped": ONLY_CONTROL, "added": ONLY_TREATMENT}


def read_issue(text: str) -> Signal | None:
    """Return the signal in an issue, or None if nothing in the text belongs to one."""
    claims: list[Claim] = []
    unread: list[str] = []
    notes: list[str] = []
    blocks: list[tuple[int, list[str]]] = []
    builds: dict[str, str] = {}
    section = title = ""
    for number, raw in enumerate(text.split("\n"), 1):
        line = plain(raw[:_MAX_LINE])
        if heading := _HEADING.match(line):
            section, line = heading.lastgroup or "", line[heading.end() :].lstrip(" :-")
            if section == "json":
                blocks.append((number, []))
            if section == "end" and not looks_like_claim(line):
                continue
        if section == "json" and not _is_listed(line):
            blocks[-1][1].append(raw.lstrip("> ").replace("\N{NO-BREAK SPACE}", " "))
        elif _BUILD.match(line) and not looks_like_claim(line):
            notes += _read_builds(line, builds)
        elif named := _TITLE.search(line):
            title = named[1]
        elif looks_like_claim(line) or (section not in ("", "end") and re.search(r"\w", line)):
            try:
                if len(raw) > _MAX_LINE:
                    raise UnreadableError("the line is too long to be one test")
                claims.append(_one_sided(line, section) if section in _ONE_SIDED else read_line(line))
            except UnreadableError as error:
                unread.append(unread_line(number, raw, str(error)))
    if not (claims or unread or builds or section or title):
        return None
    claims = _rescale(claims, text, notes)
    # V1 and V2 list their tests, and their JSON only repeats them for narrower ranges of commits.
    if not claims:
        for number, lines in blocks:
            bisected = read_bisection(number, "\n".join(lines))
            claims += bisected.claims
            unread += bisected.unread
            notes += bisected.notes
    if section in ("affected", *_ONE_SIDED) and builds and not re.search(r"^[> ]{0,9}cc\b", text, re.M):
        notes.append("The text ends before the issue's closing lines, so tests may be missing.")
    if re.search(r"errors? log was found", text, re.I):
        notes.append("The run also had runtime errors, which the issue does not list.")
    if title:
        builds.setdefault("version" if "." in title else "commit", title)
    return Signal(tuple(claims), tuple(unread), tuple(notes), **builds)


def _is_listed(line: str) -> bool:
    return read_claim(split(line)[0]).kind != "unknown" or bool(_BUILD.match(line))


def _read_builds(line: str, builds: dict[str, str]) -> list[str]:
    notes = []
    for side, what, value in _BUILD.findall(line):
        field = ("baseline_" if side.lower() in ("base", "control") else "") + what.lower()
        if value and builds.setdefault(field, value) != value:
            notes.append(f"The text names a second {side.lower()} {what}, {value}. The first is used.")
    return notes


def _one_sided(line: str, section: str) -> Claim:
    test, value = split(line)
    if "%" in value:
        raise UnreadableError("a test that ran on one side only cannot have a change")
    claim = read_claim(test, note=_ONE_SIDED[section] + (f" Its value was {value}." if value else ""))
    if claim.kind == "unknown" and not value:
        raise UnreadableError("expected a test, a colon and a value")
    return claim


def _rescale(claims: list[Claim], text: str, notes: list[str]) -> list[Claim]:
    """Mend the issues from before 11 May 2023, which print a fraction with a percent sign.

    They carry no date. But TorchBench reported nothing under 7%, so a list of five-decimal figures
    that all lie between 0.07 and 7 can only be fractions.
    """
    printed = [claim.delta * 100 for claim in claims if claim.delta]
    dated = any(day >= "20230511" for day in re.findall(r"\.dev(\d{8})", text))
    # Only the 2023 template had the fault. The others all name versions.
    if not printed or dated or re.search(r"pytorch version|treatment pytorch", text, re.I):
        return claims
    machine_written = len(re.findall(r"\d[.,]\d{5}\s?%", text)) >= len(printed)
    possible = all(value > -1 and 0.07 <= round(abs(value), 5) < 7 for value in printed)
    if machine_written and possible and any(abs(value) < 1 for value in printed):
        notes.append(
            "Every change is printed below TorchBench's threshold of 7%. Issues from before 11 May 2023 "
            f"printed fractions with a percent sign, so {printed[0]:+.5f}% is read as {printed[0]:+.3%}."
        )
        return [_as_fraction(claim) for claim in claims]
    if small := sum(-1 < value < 7 for value in printed):
        notes.append(
            f"{small} of the changes are below TorchBench's threshold of 7%, and are read as written. Issues "
            "from before 11 May 2023 printed fractions with a percent sign; if this is one, multiply by 100."
        )
    return claims


def _as_fraction(claim: Claim) -> Claim:
    if not claim.delta:
        return claim
    return noted(replace(claim, delta=round(claim.delta * 100, 12)), "The printed figure is read as a fraction.")
