"""A class for each protocol: its split, data set, loaders, metrics, simple baselines and refusals."""

# This installs the plugin, which must not begin while one of these modules is half imported.
import recbole  # noqa: F401
