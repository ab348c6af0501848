"""Compare the outputs that workers have saved. `saved.py` is the way in."""
