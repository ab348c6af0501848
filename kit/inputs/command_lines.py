"""The files that the words of a command line name."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path


def named_files(words: Sequence[str], folder: Path) -> list[Path]:
    """Return the files that exist, of those named as a word, after an equals sign, or as a module after `-m`."""
    names = [word.rpartition("=")[2] for word in words]
    modules = [module.replace(".", "/") for flag, module in itertools.pairwise(words) if flag == "-m"]
    names += [f"{top}{module}{end}" for module in modules for top in ("", "src/") for end in (".py", "/__main__.py")]
    paths = (Path(os.path.abspath(folder / name)) for name in names if "\0" not in name)
    return [path.parent.resolve() / path.name for path in paths if os.path.isfile(path)]
