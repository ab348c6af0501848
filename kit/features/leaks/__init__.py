"""Name what keeps a leak alive, and the lines that allocate it and put it there. Start at `follow_up.py`."""
