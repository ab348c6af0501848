"""Start a worker in an interpreter that does not have the kit."""

import importlib
import os
import sys
import types


def main() -> None:
    # Under a private package name, none of these modules can shadow a neighbour of the workload.
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(folder)]
    package = types.ModuleType("_kit")
    package.__path__ = [os.path.dirname(folder)]
    sys.modules["_kit"] = package
    importlib.import_module("_kit.worker.fork_server").main(int(sys.argv[1]))


if __name__ == "__main__":
    main()
