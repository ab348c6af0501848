"""Sentences on the work that changed."""

from kit.base.figures import MIB, amount, count, digits, listed
from kit.model.findings import HeldMemory, Work, WorkChange, WorkPlace

MAX_SOURCES, MAX_OPERATORS = 4, 2
# Operators whose own names say little.
_NOUNS = {
    "linalg_svd": "SVD",
    "linalg_vector_norm": "vector norm",
    "local_scalar_dense": "`item` call",
    "to_copy": "conversion",
    "mm": "matrix product",
    "addmm": "matrix product",
    "bmm": "batched matrix product",
}


def what_changed(work: Work, most: int, first: str | None = None) -> str:
    """Give the leading change of each function, beginning with the function `first` if it has one."""
    by_function: dict[str, WorkChange] = {}
    for change in sorted(work.changes, key=lambda change: change.function != first):
        if change.is_minor == (work.lead is None):
            by_function.setdefault(change.function, change)
    sentences = [sentence(change) for change in list(by_function.values())[:most]]
    if sentences and work.is_first_call:
        sentences.append("That is in the first call only.")
    return " ".join(sentences)


def changed_code(work: Work, place: WorkPlace | None) -> str:
    """Where the function that does the added work is itself the same, name those that are not."""
    if place is None or not work.sources or place.function in work.sources:
        return ""
    names = listed([f"`{name}`" for name in work.sources], MAX_SOURCES)
    return f"The code of `{place.function}` is the same. The nearest code that has changed is {names}."


def where(place: WorkPlace) -> str:
    if not place.function:
        return "The workload"
    if place.function == "<module>":
        return f"Line {place.line} of {place.file}"
    return f"`{place.function}`, line {place.line},"


def sentence(change: WorkChange) -> str:
    return f"{where(change)} now {action(change)}."


def action(change: WorkChange) -> str:
    times, added = count(sum(change.added.values()), "time"), operators(change.added)
    followers = f", and so do {count(change.followers, 'more function')}" if change.followers else ""
    match change.kind:
        case "recompilation":
            return f"gets compiled again {times} ({change.now})"
        case "graph break":
            return f"breaks the compiled graph {times} ({change.now})"
        case "wait":
            return f"waits for the GPU {times} more ({added})"
        case "to host" | "to device":
            target = "host" if change.kind == "to host" else "GPU"
            return f"copies to the {target} {times} more ({size(change.moved // 2)})"
        case "wider dtype" | "larger shape":
            return f"works on {change.now} in place of {change.was} ({added}){followers}"
    if change.removed:
        is_alone = change.kind == "decomposition"
        return f"runs {added} in place of {operators(change.removed, 1 if is_alone else MAX_OPERATORS, is_alone)}"
    return f"also runs {added}" + (f", on up to {change.now}" if change.now not in ("", "[]") else "")


def operators(counts: dict[str, int], most: int = MAX_OPERATORS, drops_rest: bool = False) -> str:
    named = [count(times, _NOUNS.get(name.strip("_"), f"`{name}` call")) for name, times in counts.items()]
    # One more name is as short as the count of the rest.
    most += len(counts) == most + 1 and not drops_rest
    others = 0 if drops_rest else sum(list(counts.values())[most:])
    return listed([*named[:most], *[count(others, "other operator")] * bool(others)], most + 1)


def held(memory: HeldMemory) -> str:
    return f"{where(memory)} holds {amount(memory.added, 'MiB')} more at the peak."


def size(bytes_: int) -> str:
    return amount(bytes_ / MIB, "MiB" if bytes_ >= MIB else "MiB/call")


def total(name: str, value: int) -> str:
    if name == "FLOPs" and value >= 1e6:
        scale, prefix = next(unit for unit in ((1e12, "T"), (1e9, "G"), (1e6, "M")) if value >= unit[0])
        return f"{digits(value / scale)} {prefix}"
    return size(value) if name == "bytes" else f"{value:,}"
