"""The two ways in which the plugin changes other people's code."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, update_wrapper, wraps
from inspect import unwrap
from threading import Lock
from types import FunctionType, ModuleType
from typing import Any

Function = Callable[..., Any]

_wrappers: ContextVar[dict[tuple[Any, str], Function]] = ContextVar("wrappers")
_open_blocks: Counter[tuple[Any, str]] = Counter()
_originals: dict[tuple[Any, str], Function] = {}
_lock = Lock()


def around(owner: Any, name: str) -> Callable[[Function], Function]:
    """Route calls of `owner.name` through the decorated function, which is given the original first."""

    def install(wrapper: Function) -> Function:
        original = getattr(owner, name)
        if isinstance(owner, ModuleType) and isinstance(original, FunctionType):
            # Callers have bound it by name, so the function itself must change.
            original = unwrap(original)
            copy = FunctionType(original.__code__, original.__globals__, name, original.__defaults__)
            original.__code__, original.__defaults__ = _redirect.__code__, None
            original.__kwdefaults__ = {"_to": partial(wrapper, copy)}
            update_wrapper(original, copy)
        else:
            setattr(owner, name, wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))
        return wrapper

    return install


def _redirect(*args: Any, _to: Function, **kwargs: Any) -> Any:
    return _to(*args, **kwargs)


@contextmanager
def for_recbole_only(owner: Any, name: str, wrapper: Function) -> Iterator[None]:
    """Like `around`, for a library's function: only in this block and thread, and only if RecBole calls."""
    key = owner, name
    with _lock:
        if not _open_blocks[key]:
            _originals[key] = getattr(owner, name)
            setattr(owner, name, _dispatcher(key, _originals[key]))
        _open_blocks[key] += 1
    token = _wrappers.set(_wrappers.get({}) | {key: wrapper})
    try:
        yield
    finally:
        _wrappers.reset(token)
        with _lock:
            _open_blocks[key] -= 1
            if not _open_blocks[key]:
                setattr(owner, name, _originals.pop(key))


def _dispatcher(key: tuple[Any, str], original: Function) -> Function:
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        wrapper = _wrappers.get({}).get(key)
        if wrapper and sys._getframe(1).f_globals.get("__name__", "").startswith("recbole."):
            return wrapper(original, *args, **kwargs)
        return original(*args, **kwargs)

    return dispatch
