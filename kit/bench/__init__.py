"""Pairs of workers become samples, and samples become verdicts."""
