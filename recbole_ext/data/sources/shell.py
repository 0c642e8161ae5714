"""Quoting for the commands that users are told to paste."""

import re
import shlex
import sys
from collections.abc import Iterable

_NEEDS_NO_QUOTES = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
# A POSIX shell reads these even inside double quotes.
_READ_INSIDE_QUOTES = re.compile(r'[$`"!\n]|\\(\\|$)')


def quote(word: str) -> str:
    """Double quotes where they will do, because Windows's cmd knows no others."""
    if _NEEDS_NO_QUOTES.fullmatch(word):
        return word
    if sys.platform != "win32" and _READ_INSIDE_QUOTES.search(word):
        return shlex.quote(word)
    # On Windows, backslashes are doubled only before a quote.
    escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '\\"')
    return f'"{escaped}"'


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))
