"""A stored result becomes plots, tables, HTML and Markdown."""
