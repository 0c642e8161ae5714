"""From published files to atomic files."""
