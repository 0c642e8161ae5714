"""The bases, the registry, the shared baselines, and a package for each paper."""

# This installs the plugin, which must not begin while one of these modules is half imported.
import recbole  # noqa: F401
