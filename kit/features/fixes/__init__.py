"""Say whether a later release or a proposed fix removes a slowdown.

Start at `follow_up.py`.
"""
