"""Tell when the added time is inside a package's compiled code, whatever Python has changed on the way to it."""

from collections import Counter

from kit.base.figures import amount
from kit.envs import host
from kit.features.causes.profiling.profiles import Profile

MIN_SHARE = 0.6


def slower_call(old: Profile, new: Profile) -> str | None:
    """Return a package's compiled function that both sides call about as often, and that has most of what was added."""
    added, before = new.total - old.total, old.builtins_by_name
    for name, (calls, seconds) in new.builtins_by_name.items():
        if name in before and name not in new.standard_builtins and added > 0:
            is_same_work = calls < 2 * before[name][0]
            if is_same_work and seconds - before[name][1] > MIN_SHARE * added:
                return name
    return None


def sentence(old: Profile, new: Profile, call: str | None, search_path: list[str]) -> str:
    gains = Counter[str]()
    for side, sign in ((new, 1), (old, -1)):
        for (_, library), seconds in side.native.items():
            gains[library] += sign * seconds  # type: ignore[assignment]
    library = next((name for name, gain in gains.most_common(1) if gain > MIN_SHARE * (new.total - old.total)), "")
    owner = host.owner(library.partition("/")[0], search_path)
    in_library = f"{library.rpartition('/')[2]}{f' of {owner}' if owner else ''}"
    if call is None:
        return f"Most of the added time is in compiled code: {in_library}." if library else ""
    caller, _ = max((key for key in new.builtins if key[1] == call), key=lambda key: new.builtins[key][1])
    package = host.owner(caller.file.partition("/")[0], search_path)
    was, now = (amount(side.builtins_by_name[call][1], "s") for side in (old, new))
    whose = f"the compiled code of {package}" if package and not library else "compiled code"
    text = f"Most of the added time is inside {whose}: the same calls of {call} went from {was} to {now}."
    return text + (f" That code is {in_library}." if library else "")
