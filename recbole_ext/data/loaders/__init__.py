"""Batches for training and for evaluation."""

# This installs the plugin, which must not begin while one of these modules is half imported.
import recbole  # noqa: F401
