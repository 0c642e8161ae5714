"""A comparison in words, as a table for a paper, and as a page."""
