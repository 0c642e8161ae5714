"""Trainers, and the files that a run leaves."""

# This installs the plugin, which must not begin while one of these modules is half imported.
import recbole  # noqa: F401
