"""Signal formats, the optimizer grid and the models of TorchBench."""
