"""The signals that a ranker blends. A subclass of `Signal` in this package that has a name is one."""

from importlib import import_module
from pkgutil import iter_modules

from recbole_ext.ranking.signals.base import Signal

_FOUND = {
    found
    for module in iter_modules(__path__)
    for found in vars(import_module(f"{__name__}.{module.name}")).values()
    if isinstance(found, type) and issubclass(found, Signal) and found.name
}
SIGNALS = sorted(_FOUND, key=lambda signal: (signal.turn, signal.name))
