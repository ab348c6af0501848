"""What `--sweep` adds to a report: the ratio against the value, and how each side's cost grows. See `section.py`."""
