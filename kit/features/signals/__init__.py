"""Read TorchBench's signals, and label their claims by what was measured, for `kit triage`.

Start at `reading.py` and `labelling.py`.
"""
