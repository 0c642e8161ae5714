"""The two ways in which the plugin changes other people's code."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

Function = Callable[..., Any]


def around(owner: Any, name: str) -> Callable[[Function], Function]:
    """Route calls of `owner.name` through the decorated function, which is given the original first."""

    def install(wrapper: Function) -> Function:
        original = getattr(owner, name)

        @wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, wrapped)
        return wrapper

    return install


@contextmanager
def for_recbole_only(owner: Any, name: str, wrapper: Function) -> Iterator[None]:
    """Like `around`, for a library's function: only inside the block, and only when RecBole is the caller."""
    original = getattr(owner, name)

    def dispatch(*args: Any, **kwargs: Any) -> Any:
        if sys._getframe(1).f_globals.get("__name__", "").startswith("recbole."):
            return wrapper(original, *args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, dispatch)
    try:
        yield
    finally:
        setattr(owner, name, original)
