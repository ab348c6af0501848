"""Perf Repro Kit."""
