"""Interactive sessions: what was typed at `>>>` and `In [1]:` is kept, and what was printed is not."""

import re

_PROMPT = re.compile(r" *+(?:>>>(?: |$)(?! *+\d)|(?:\[(?:nav|ins)\] )?In \[[\d ]++\]:)")
_LEAVING = re.compile(r"(?:exit|quit)(?:\(\))?")


def first_prompt(lines: list[str]) -> int | None:
    return next((index for index, line in enumerate(lines) if _PROMPT.match(line)), None)


def typed_lines(lines: list[str]) -> list[str]:
    """Return the lines without their prompts, and a blank line for each line of output."""
    # IPython takes a third of a second to import, and most workloads are plain Python.
    from IPython.core.inputtransformer2 import classic_prompt, ipython_prompt

    typed: list[str] = []
    typing = in_cell = False
    for line in lines:
        bare = line.lstrip(" ").replace("In [ ]:", "In [0]:", 1) + " "
        prompt = ipython_prompt.prompt_re.match(bare) or classic_prompt.prompt_re.match(bare)
        code = bare[prompt.end() : -1] if prompt else ""
        if _PROMPT.match(line):
            if in_cell:
                typed[-1] = f"{typed[-1]}\n# %%" if typed[-1].strip() else "# %%"
            code = code.lstrip()
            typing, in_cell = True, code.startswith("%%")
        elif not prompt or bare.startswith(">>>"):
            typing = False
        typed.append(code if typing and not _LEAVING.fullmatch(code) else "")
    return "\n".join(typed).split("\n")
