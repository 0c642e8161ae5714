"""Saved models: predictions, recommendations and explanations in the user's own ids."""

# This installs the plugin, which must not begin while one of these modules is half imported.
import recbole  # noqa: F401
