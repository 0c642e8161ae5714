"""RecBole's data sets, with exact values and with each history stored once."""

# This installs the plugin, which must not begin while one of these modules is half imported.
import recbole  # noqa: F401
