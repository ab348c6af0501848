"""Find what keeps a leak alive. `search.py` compares two walks of the heap, taken some calls apart."""
