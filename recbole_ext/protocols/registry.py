"""Which protocols there are. A class in this package that has a name is one."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, TypeVar

from recbole_ext.common.errors import SettingError, suggest
from recbole_ext.common.settings import is_unset
from recbole_ext.data.loaders.sampling import sampling_in
from recbole_ext.protocols.base import Task
from recbole_ext.protocols.own import Protocol
from recbole_ext.protocols.stock import STOCK_TASKS

from recbole.config import Config

PROTOCOLS: dict[str, type[Task]] = {
    found.name: found
    for module in iter_modules([str(Path(__file__).parent)])
    for found in list(vars(import_module(f"{__package__}.{module.name}")).values())
    if isinstance(found, type) and issubclass(found, Task) and found.name
}
OWN_PROTOCOLS: dict[str, type[Protocol]] = {}

ProtocolClass = TypeVar("ProtocolClass", bound=type[Protocol])


def register_protocol(protocol: ProtocolClass) -> ProtocolClass:
    """Register a protocol class, so that its `name` works as the setting `protocol`.

    If you define the class again in the same file or notebook, the new class replaces the old one.

    Args:
        protocol: A class that extends `Protocol`.

    Returns:
        The same class, so you can use this function as a decorator.

    Raises:
        SettingError: The class lacks `name` or `split`, or its name is taken.

    Example:
        ```python
        recbole_ext.register_protocol(RandomHalves)
        recbole_ext.compare(["BiasedMF", "PMF"], "ml-100k", protocol="random-halves")
        ```
    """
    other = OWN_PROTOCOLS.get(str(getattr(protocol, "name", None)))
    if other and other.__module__ != protocol.__module__:
        raise SettingError(
            f"The name {protocol.name!r} is taken by a protocol in {other.__module__}. Rename one of them."
        )
    adopt(protocol)
    return protocol


def adopt(protocol: type) -> str:
    """Register a class that the caller hands over, in place of any earlier one, and return its name."""
    title = getattr(protocol, "__name__", type(protocol).__name__)
    if not (isinstance(protocol, type) and issubclass(protocol, Protocol)):
        raise SettingError(
            f"{title} is not a protocol class. Give a class that extends recbole_ext.Protocol."
        )
    if not isinstance(protocol.name, str) or is_unset(protocol.name):
        raise SettingError(f"{title} has no name. Give the class one, as in name = 'last-week'.")
    if protocol.name in PROTOCOLS:
        raise SettingError(
            f"The name {protocol.name!r} is taken by a built-in protocol. Give {title} another."
        )
    if protocol.split is Protocol.split:
        raise SettingError(f"{title} has no method split(self, rows, config). Define it in the class.")
    OWN_PROTOCOLS[protocol.name] = protocol
    return protocol.name


def protocol_named(name: Any) -> Task:
    if is_unset(name):
        return Task()
    known = PROTOCOLS | OWN_PROTOCOLS
    if str(name) not in known:
        hint = suggest(name, known) or "`recbole-ext models` lists them."
        raise SettingError(f"There is no protocol named {name!r}. {hint}")
    return known[name]()


def protocol_of(config: Config) -> Task:
    # Earlier releases stored no `tested_as`.
    stock_model = config["tested_as"] or (config["all_positions"] and "SASRec")
    return (
        STOCK_TASKS[stock_model]()
        if stock_model and not config["protocol"]
        else protocol_named(config["protocol"])
    )


def evaluation_of(config: Config) -> str:
    """In a few words, for the log and the results."""
    name = f"protocol {config['protocol']}" if config["protocol"] else "RecBole's own split"
    if config["tested_as"] not in (None, config["model"]):
        name += f" as for {config['tested_as']}"
    mode = config["eval_args"]["mode"]["test"]
    return f"{name} with {mode}" if sampling_in(mode).negatives else name
