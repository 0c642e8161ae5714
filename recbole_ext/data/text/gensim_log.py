"""Keeps gensim's progress reports out of a run's log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quiet_gensim() -> Iterator[None]:
    logger = logging.getLogger("gensim")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
