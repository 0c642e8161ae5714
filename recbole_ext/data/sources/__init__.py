"""From users' tables and published files to atomic files."""
