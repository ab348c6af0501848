"""The code that the checks measure. A change is planted by rewriting one of its constants."""
