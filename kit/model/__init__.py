"""Plain data: what is asked, what was measured, and what was found."""
