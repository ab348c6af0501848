"""Profile both sides, and compare the profiles. `profiles.py` takes them."""
