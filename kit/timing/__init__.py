"""The helper behind `kit.measure`: clocks, devices and memory. It needs nothing else of the kit but `base`.

Workers time their calls with the same code. So `clock`, `devices`, `gpu_peaks`, `jax_queues` and `memory` use only the
standard library of Python 3.9, and import each other relatively.
"""
