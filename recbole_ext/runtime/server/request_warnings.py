"""The warnings that a request causes go to its client, and not to the server's log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_MOST, _LONGEST = 20, 2000
_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Those that this thread logs meanwhile."""
    # A filter that is there already is not added again.
    logging.root.addFilter(_divert)
    warnings: list[str] = []
    token = _collected.set(warnings)
    try:
        yield warnings
    finally:
        _collected.reset(token)


def _divert(record: logging.LogRecord) -> bool:
    if (warnings := _collected.get()) is None or record.levelno != logging.WARNING:
        return True
    if len(warnings) < _MOST and (message := record.getMessage()[:_LONGEST]) not in warnings:
        warnings.append(message)
    return False
