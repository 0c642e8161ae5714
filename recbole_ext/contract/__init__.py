"""The promises that every model keeps, as checks that run on made-up data."""

# This installs the plugin, which must not begin while one of these modules is half imported.
import recbole  # noqa: F401
