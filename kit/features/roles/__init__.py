"""The sections for comparisons in a supporting role, such as `scaling` or `remedy`.

Start at `section.py`.
"""
