"""Plans that sweep TorchBench's optimizers and models, and `kit.triage`."""
