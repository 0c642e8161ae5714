"""Keeps the module names of earlier releases importable. Checkpoints and users' code have them."""

from functools import cache
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any


@cache
def _table() -> dict[str, Any]:
    import yaml

    return yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())


class MovedModules(MetaPathFinder, Loader):
    """Python asks this finder last, and so only for modules that do not exist."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        return (
            ModuleSpec(name, self, is_package=True)
            if package == __package__ and old in _table()["modules"]
            else None
        )

    def exec_module(self, module: ModuleType) -> None:
        for new in _table()["modules"][module.__name__.partition(".")[2]]:
            names = vars(import_module(f"{__package__}.{new}"))
            renamed = {old: names[name] for old, name in _table()["names"].items() if name in names}
            vars(module).update({key: value for key, value in (names | renamed).items() if key[:2] != "__"})
