"""Whether a ticket is about memory, and about which.

The default metric stays if the ticket also speaks of speed, names both kinds of memory, or names neither while its
script uses a GPU.
"""

import re

from kit.features.tickets.page import Found, Page

_MEMORY = re.compile(r"(?<![\w-])(?<!\bin )(?:memory(?:error)?|v?ram|rss|resident|leak\w*|ooms?)(?![\w-]| map)")
# Below the title, memory may only be a fact about the machine.
_RISES = re.compile(
    r"\b(?:leak|oom|out of|more|high|peak|usage|consum|gr[eo]w|climb|ris[ei]|increas|doubl|twice|goes up|jump|memorye)"
)
_SPEED = re.compile(
    r"\b(?:slow(?!ly)|fast|speed|latenc|throughput|(?<!no )longer|(?:twice|x|times) as long\b|hang|sluggish|runtime\b"
    r"|(?<!over )(?<!each )(?<!every )(?<!with )time\b)"
)
_GPU = re.compile(r"\b(?:gpus?|cuda|vram|nvidia-smi|mps|xpu)\b")
_HOST = re.compile(r"\b(?:ram|rss|resident|host|cpu)\b")


def read_memory(page: Page, opening: list[tuple[int, str]], source: str, has_times: bool) -> Found | None:
    """Return the complaint about memory in the opening post, if it has one. `source` is its script.

    The value is the metric that decides the ticket. It is empty where one metric could miss a part of the complaint.
    """
    prose = [(line, text.lower()) for line, text in opening]
    complaints = [
        (line, text)
        for line, text in prose
        if _MEMORY.search(text) and (line == page.title_line or _RISES.search(text))
    ]
    if not complaints:
        return None
    said = " ".join(text for _, text in complaints)
    on_gpu, on_host = bool(_GPU.search(said)), bool(_HOST.search(said))
    is_unclear = on_host if on_gpu else not on_host and bool(_GPU.search(source.lower()))
    if is_unclear or has_times or any(_SPEED.search(text) for _, text in prose):
        return page.found("", complaints[0][0])
    return page.found("gpu_memory" if on_gpu else "host_memory", complaints[0][0])
