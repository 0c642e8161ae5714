"""The code behind a user's class, whether it stands in a file or only in a notebook."""

import dis
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib

_LIBRARIES = {"recbole", "recbole_ext"}
# Python, pickling and PyTorch write these into a class.
_BOOKKEEPING = {"__dict__", "__weakref__", "__slotnames__", "__annotations__", "__firstlineno__", "_abc_impl"}


class SourceCode:
    """Follows classes to all of the user's functions, classes, constants and files that they name.

    `digest` changes with any of those. `modules` are the user's, and `texts` the strings in the code.
    """

    def __init__(self, *classes: type) -> None:
        self.modules: dict[str, ModuleType] = {}
        self.texts: set[str] = set()
        self._packages = {found.__module__.partition(".")[0] for found in classes} - _LIBRARIES
        self._seen: dict[int, Any] = {}
        self._hash = hashlib.sha256()
        self._read(classes)
        self.digest = self._hash.hexdigest()

    def _is_users(self, module: str) -> bool:
        package = module.partition(".")[0]
        if package in self._packages or package == "__main__":
            return True
        if package in _LIBRARIES or package in sys.stdlib_module_names:
            return False
        found = sys.modules.get(module)
        # A folder with no __init__.py has only a path.
        file = getattr(found, "__file__", None) or next(iter(getattr(found, "__path__", ())), None)
        return file is not None and not is_installed(file)

    def _note(self, text: str | bytes) -> None:
        self._hash.update(hashlib.sha256(text if isinstance(text, bytes) else ascii(text).encode()).digest())

    def _read(self, value: Any) -> None:
        if value is None or isinstance(value, str | bytes | int | float | complex):
            self._note(repr(value))
            self.texts.update([value] if isinstance(value, str) else [])
        elif isinstance(value, tuple):
            self._note(f"{len(value)} values")
            for part in value:
                self._read(part)
        elif id(value) not in self._seen:
            # Kept, or a later object could get its id.
            self._seen[id(value)] = value
            self._read(self._parts_of(value))

    def _parts_of(self, value: Any) -> Any:
        match value:
            case list():
                return tuple(value)
            case dict():
                return tuple(value.items())
            case set() | frozenset():
                return tuple(sorted(value, key=repr))
            case CodeType():
                return value.co_code, value.co_consts, value.co_names
            case staticmethod() | classmethod():
                return value.__func__
            case property():
                return value.fget
            case cached_property():
                return value.func
            case partial():
                return value.func, value.args, value.keywords
            case ModuleType():
                return self._file_of(value.__name__)
            case type() | FunctionType():
                return self._definition_of(value)
        if hasattr(value, "__wrapped__"):
            return value.__wrapped__
        if self._is_users(type(value).__module__):
            return type(value), getattr(value, "__dict__", None)
        # Arrays, tensors and the like count by their content. A lock or an open file has none.
        with suppress(Exception):
            return joblib.hash(value.detach().cpu().numpy() if hasattr(value, "detach") else value)
        return type(value).__name__

    def _definition_of(self, value: Any) -> Any:
        module, wrapped = value.__module__ or "builtins", vars(value).get("__wrapped__")
        if not self._is_users(module):
            return module, value.__qualname__
        if isinstance(value, type):
            skipped = ("__pydantic", "__signature__", *_BOOKKEEPING)
            members = tuple(pair for pair in vars(value).items() if not pair[0].startswith(skipped))
            return self._file_of(module), value.__bases__, members
        if wrapped and not self._is_users(value.__globals__.get("__name__", "builtins")):
            return wrapped
        names = sorted({name for code in _codes_in(value.__code__) for name in code.co_names})
        named = [value.__globals__[name] for name in names if name in value.__globals__]
        named += _imported_by(value)
        # The list grows while it is read, so that `package.module.name` is followed to its end.
        for found in named:
            if isinstance(found, ModuleType) and self._is_users(found.__name__):
                reached = (vars(found)[name] for name in names if name in vars(found))
                named += [member for member in reached if all(member is not other for other in named)]
        cells = []
        for cell in value.__closure__ or ():
            with suppress(ValueError):
                cells.append(cell.cell_contents)
        return self._file_of(module), value.__code__, value.__defaults__, value.__kwdefaults__, named, cells

    def _file_of(self, name: str) -> bytes | str:
        module = sys.modules.get(name)
        if module is None or name in self.modules or not self._is_users(name):
            return ""
        self.modules[name] = module
        with suppress(OSError, TypeError, AttributeError):
            return Path(module.__file__).read_bytes()  # type: ignore[arg-type]
        return ""


def is_installed(file: str) -> bool:
    return bool({"site-packages", "dist-packages"} & set(Path(file).parts))


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for part in code.co_consts:
        if isinstance(part, CodeType):
            yield from _codes_in(part)


def _steps_in(code: CodeType) -> Iterator[tuple[Any, ...]]:
    """Each instruction, after the two before it."""
    for part in _codes_in(code):
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        yield from zip(steps, steps[1:], steps[2:], strict=False)


def _imported_by(function: FunctionType) -> Iterator[ModuleType]:
    """The user's modules that a function imports when it is called. They are imported now."""
    for level, members, step in _steps_in(function.__code__):
        if step.opname == "IMPORT_NAME":
            # If it fails, the run will say so.
            with suppress(Exception):
                spec = None if level.argval else find_spec(step.argval.partition(".")[0])
                if spec is None or not is_installed(spec.origin or ""):
                    yield __import__(step.argval, function.__globals__, None, members.argval, level.argval)


def settings_read_by(function: Any) -> list[str]:
    """The keys of each `config["key"]` in a function."""
    steps = _steps_in(function.__code__) if isinstance(function, FunctionType) else ()
    return [
        key.argval
        for owner, key, step in steps
        if owner.argval == "config" and step.opname.startswith("BINARY_") and isinstance(key.argval, str)
    ]
