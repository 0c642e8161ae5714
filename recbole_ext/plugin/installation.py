"""Applies every shim and hook, once RecBole has been imported."""

from recbole_ext.plugin import compat


def install() -> None:
    compat.install()
    # These import RecBole's models, which must wait for the shims.
    from recbole_ext.plugin import caches, config, hooks, processes, trainers

    for module in (config, hooks, caches, trainers, processes):
        module.install()
