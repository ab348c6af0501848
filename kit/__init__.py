"""Perf Repro Kit: is the slowdown real, how large, since when, why, and did the results change."""

import lazy_loader

# The public names are in `__init__.pyi`. Each is imported on first use, so that `kit --help` stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
