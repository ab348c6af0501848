"""The kit's speed and error rates, beside its peers'. Run `python -m benchmarks --help`."""
