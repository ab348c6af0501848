"""Run one kernel with a side's torch, and print why that failed, if it did. The argument names the device."""

import sys
import warnings


def problem(device: str) -> str:
    import torch

    build = getattr(torch.version, "hip", None) or torch.version.cuda
    if device == "cuda" and not build:
        return f"torch {torch.__version__} is a build for the CPU alone"
    # torch gives the reason for an old driver or an unknown GPU only as a warning.
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            (torch.ones(8, device=device) + 1).sum().item()
        except Exception as error:
            reasons = [str(warning.message) for warning in warned if "CUDA" in str(warning.message)] or [str(error)]
            reason = " ".join(reasons[0].split())[:300].rstrip(".")
            built = f", built for CUDA {build}," if device == "cuda" and torch.version.cuda else ""
            return f"torch {torch.__version__}{built} says: {reason}"
    return ""


if __name__ == "__main__":
    # This folder's modules must not shadow those that torch imports.
    del sys.path[0]
    print(f"\nproblem: {problem(sys.argv[1])}")
