"""Each script runs from the repository's root, with `python -m`. README.md lists them."""
