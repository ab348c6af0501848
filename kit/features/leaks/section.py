"""What a report says of a leak's holder."""

from kit.model.findings import Holder, Leak
from kit.report.answers.deciding import Answers
from kit.report.view import SectionWriter

# Holders that explain less than this leave the rest worth a word.
MOST = 0.5
_VERBS = {"list": "appended to", "deque": "appended to", "dict": "added to", "set": "added to", "cache of": "filled"}
_NATIVE = (
    "compiled code allocated it, or holds it, and the kit cannot tell where. "
    "A profiler of native allocations, such as memray, can."
)


class LeakSection(SectionWriter):
    def answers(self, answers: Answers) -> dict[str, str]:
        leak = answers.explained.leak if answers.explained else None
        return {"What holds it": holders(leak)} if leak else {}


def holders(leak: Leak) -> str:
    if leak.problem:
        return f"Unknown. The search for the holder failed: {leak.problem.rstrip('.')}."
    if not leak.holders:
        return f"Unknown. No Python object or tensor grows by that much, so {_NATIVE}"
    explained = sum(holder.share for holder in leak.holders)
    shows_shares = len(leak.holders) > 1 or explained < MOST
    sentences = [_sentence(holder, shows_shares) for holder in leak.holders]
    # The size of a graph's nodes is only an estimate.
    is_partial = explained < MOST and not any(holder.graph_nodes for holder in leak.holders)
    return " ".join([*sentences, *[f"As for the rest, {_NATIVE}"] * is_partial])


def _sentence(holder: Holder, shows_share: bool) -> str:
    share = f" ({holder.share:.0%} of the growth)" if shows_share else ""
    if not holder.name:
        allocated = f"Python objects that are allocated {_on(holder.allocated_at)}{share}"
        return f"{allocated} stay alive, and no variable leads to them, so compiled code holds them."
    verb = _VERBS.get(holder.kind, "extended")
    grows = f", {verb} {_on(holder.grows_at)}" if holder.grows_at else ""
    kind = "tensor" if holder.kind == "Tensor" else holder.kind
    sentences = [f"The {kind} `{holder.name}`{grows}{share}."]
    kept = f"{holder.kept} objects" if holder.kept not in ("", "Tensor", "ndarray") else "tensors"
    kept = "arrays" if holder.kept == "ndarray" else kept
    if holder.allocated_at:
        sentences.append(f"It keeps {kept} that are allocated {_on(holder.allocated_at)}.")
    if holder.graph_nodes >= 1:
        sentences.append(
            f"The autograd graph stays alive with it, {holder.graph_nodes:.0f} more nodes with every call. "
            "Keep `.detach()` or `.item()` instead."
        )
    if holder.capacity:
        sentences.append(f"It can have {holder.capacity:,} entries, so the growth ends once it is full.")
    return " ".join(sentences)


def _on(place: tuple[str, int] | None) -> str:
    return f"on line {place[1]} of {place[0]}" if place else "somewhere"
