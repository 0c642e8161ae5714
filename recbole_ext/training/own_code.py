"""Brings users' models and protocols into a process: from their file, or from another process."""

import sys
import traceback
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from uuid import uuid4

import cloudpickle

from recbole_ext.common.errors import RecboleExtError, SettingError
from recbole_ext.config.source_code import SourceCode, is_installed
from recbole_ext.models import registry as models
from recbole_ext.protocols import registry as protocols
from recbole_ext.protocols.own import Protocol

from recbole.model.abstract_recommender import AbstractRecommender

_THIS_PROCESS = uuid4()


def register_from(paths: Iterable[Path]) -> None:
    """Import Python files, and register the models and protocols that they define."""
    homes: dict[tuple[bool, str], Path] = {}
    for path in dict.fromkeys(path.expanduser() for path in paths):
        module = _import(path)
        defined = [
            found
            for name, found in vars(module).items()
            if isinstance(found, type) and issubclass(found, AbstractRecommender | Protocol)
            if found.__module__ == module.__name__ and not name.startswith("_")
        ]
        if not defined:
            raise SettingError(
                f"{path} defines no model or protocol. Give it a class that extends recbole_ext.WindowModel, "
                "recbole_ext.RatingModel, a model of RecBole's, or recbole_ext.Protocol."
            )
        for found in defined:
            try:
                key = issubclass(found, Protocol), _adopt(found)
            except SettingError as error:
                # A base of the file's other classes need not be complete.
                if any(other is not found and issubclass(other, found) for other in defined):
                    continue
                raise SettingError(f"{path}: {error}") from None
            if not homes.setdefault(key, path).samefile(path):
                raise SettingError(f"{homes[key]} and {path} both define {key[1]}. Rename one of them.")


def _adopt(found: type) -> str:
    return protocols.adopt(found) if issubclass(found, Protocol) else models.adopt(found)


def _import(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise SettingError(
            f"Cannot read {path}: {error.strerror}. --models_from takes a Python file."
        ) from None
    # A file named like a library, such as random.py, must not take its place.
    other = getattr(PathFinder.find_spec(path.stem), "origin", None)
    is_library = path.stem in sys.stdlib_module_names or bool(other and is_installed(other))
    module = ModuleType(("own_" if is_library else "") + path.stem.replace(".", "_"))
    module.__file__, sys.modules[module.__name__] = str(path.absolute()), module
    # As for a script, the files beside it can be imported.
    if (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        exec(compile(source, module.__file__, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        steps = traceback.extract_tb(error.__traceback__)
        lines = [step.lineno for step in steps if step.filename == module.__file__]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        where = f"{path}, line {line}" if line else path
        cause = " ".join(str(getattr(error, "msg", error)).split())
        if isinstance(error, RecboleExtError):
            raise SettingError(f"{where}: {cause}") from None
        is_missing = isinstance(error, ImportError)
        remedy = "Install what it needs, or correct the name" if is_missing else "Correct it"
        raise SettingError(
            f"{where} fails on import with {type(error).__name__}: {cause[:200].rstrip('.')}. {remedy}."
        ) from None
    return module


class PackedClasses:
    """Users' classes with their code, for processes that cannot import them."""

    def __init__(self, classes: Iterable[type]) -> None:
        classes = list(classes)
        by_value = {
            module
            for name, module in SourceCode(*classes).modules.items()
            if name not in cloudpickle.list_registry_pickle_by_value()
            and not is_installed(getattr(module, "__file__", None) or "")
        }
        for module in by_value:
            cloudpickle.register_pickle_by_value(module)
        try:
            self._origin, self._content = _THIS_PROCESS, cloudpickle.dumps(classes)
        except Exception as error:
            names = ", ".join(found.__name__ for found in classes)
            raise SettingError(
                f"{names} cannot be sent to other processes ({error}). Use one process."
            ) from None
        finally:
            for module in by_value:
                cloudpickle.unregister_pickle_by_value(module)

    def register(self) -> None:
        # In their own process, unpickling would overwrite the live classes with copies.
        if self._origin != _THIS_PROCESS:
            for found in cloudpickle.loads(self._content):
                _adopt(found)
