"""The only code that hooks or patches RecBole."""

from recbole_ext.plugin import compat, config, hooks, registry


def install() -> None:
    compat.install()
    registry.install()
    config.install()
    hooks.install()
