"""Run a command line. `command.py` starts it in a worker, and `child.py` runs inside each Python that it starts."""
