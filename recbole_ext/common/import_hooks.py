"""Hooks into Python's imports: one waits for RecBole, and one keeps old module names alive."""

import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any


def after_import(name: str, action: Callable[[], None]) -> None:
    """Call `action` when the package `name` has been imported, or now if it already is."""
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _Waiter(name, action))


class _Waiter(MetaPathFinder):
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action

    def find_spec(self, name: str, *args: Any, **kwargs: Any) -> ModuleSpec | None:
        if name != self._name:
            return None
        others = (finder.find_spec(name, *args, **kwargs) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, others), None)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            sys.meta_path.remove(self)
            self._action()

        spec.loader.exec_module = execute_and_act
        return spec


@cache
def _moves() -> dict[str, str]:
    import yaml

    return yaml.safe_load(Path(__file__).with_name("moved.yaml").read_bytes())


class MovedModules(MetaPathFinder, Loader):
    """Finds the modules in moved.yaml, and the packages that held them. Python asks this finder last."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        if package == "recbole_ext" and any(f"{moved}.".startswith(f"{old}.") for moved in _moves()):
            return ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        if new := _moves().get(module.__name__.partition(".")[2]):
            vars(module)["__getattr__"] = partial(getattr, import_module(f"recbole_ext.{new}"))
