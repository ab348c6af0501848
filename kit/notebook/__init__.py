"""What notebooks need beyond the API: their parameters, the panel, and files from the hub.

Start at `notebook.py`, and for a params file `matrix/matrix.py`.
"""
