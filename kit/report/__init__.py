"""A stored result becomes answers, then words, and then text, Markdown and HTML. `view.py` is the way in."""
