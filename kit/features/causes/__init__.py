"""Say why a side is slower: profile it, and prove the cause by reverting it.

Start at `follow_up.py`.
"""
