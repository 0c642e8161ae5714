"""Which protocols there are. A class in this package that has a name is one."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from recbole_ext.errors import SettingError, suggest
from recbole_ext.protocols import domains
from recbole_ext.protocols.base import Task
from recbole_ext.settings import is_unset

from recbole.config import Config

PROTOCOLS: dict[str, type[Task]] = {
    found.name: found
    for module in iter_modules([str(Path(__file__).parent)])
    for found in list(vars(import_module(f"{__package__}.{module.name}")).values())
    if isinstance(found, type) and issubclass(found, Task) and found.name
}


def protocol_named(name: Any) -> Task:
    if is_unset(name):
        return Task()
    if str(name) not in PROTOCOLS:
        raise SettingError(f"There is no protocol named {name!r}. {suggest(name, PROTOCOLS)}")
    return PROTOCOLS[name]()


def protocol_of(config: Config) -> Task:
    return protocol_named(config["protocol"])


def choose_protocol(user: dict[str, Any], usual: str | None) -> Task:
    """If the user names a source domain, a model whose usual protocol is `rating` gets `cold-user`."""
    if usual == "rating" and domains.names_a_source(user):
        usual = "cold-user"
    return protocol_named(user.get("protocol", usual))
