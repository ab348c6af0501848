"""Try to build some of a checkout's models, and write what happened to a file for each.

Arguments: the checkout, the device, a folder for the answers, and the models.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import textwrap
from typing import Any

import tb_checkout

MAX_SECONDS = 300


def attempt(folder: str, name: str, device: str) -> dict[str, Any]:
    try:
        return {"shapes": tb_checkout.parameter_shapes(folder, name, device)}
    except ModuleNotFoundError as error:
        return {"module": error.name or "", "reason": f"{error}."}
    except NotImplementedError as error:
        return {"reason": str(error) or f"It does not run on {device}."}
    except BaseException as error:
        return {"reason": f"{type(error).__name__}: {textwrap.shorten(str(error), 200, placeholder='…')}"}


def main(folder: str, device: str, answers: str, *names: str) -> None:
    # Imported once here rather than for every model.
    import torch  # noqa: F401

    with contextlib.suppress(ImportError):
        import torchvision  # noqa: F401
    for name in names:
        # A process for each, since models change torch's settings, and some crash.
        if os.fork() == 0:
            signal.alarm(MAX_SECONDS)
            answer = attempt(folder, name, device)
            with open(os.path.join(answers, name), "w") as file:
                json.dump(answer, file)
            os._exit(0)
        os.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
