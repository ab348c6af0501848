"""Carry out a plan, and store its result. Named `runs` because `kit.run` is a function."""
