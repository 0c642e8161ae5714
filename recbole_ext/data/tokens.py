"""Running text to words, spelt as GloVe spells them."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import islice

# So many characters are read for each word that is wanted, which bounds the cost of any text.
CHARACTERS_A_WORD = 30

_HAN = "\u3400-\u4dbf\u4e00-\u9fff"


def tokenise(text: str, limit: int) -> list[str]:
    """The first `limit` words, in lower case. `doesn't` is `does` and `n't`. Only ! and ? count as words."""
    return list(islice(_words(fold(text[: limit * CHARACTERS_A_WORD])), limit))


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")


def _words(text: str) -> Iterator[str]:
    for chinese, word in _pattern().findall(text):
        if chinese:
            # Its dictionary takes a moment to load, which English text should not pay.
            import rjieba

            yield from rjieba.cut(chinese)
        else:
            yield word


@cache
def _pattern() -> re.Pattern[str]:
    # \w alone would break words at their marks, such as Hindi's vowels.
    marks = "".join(sign for sign in map(chr, range(0x10000)) if unicodedata.category(sign)[0] == "M")
    letter = rf"[^\W_{_HAN}]"
    word = rf"{letter}+(?:[{marks}]+{letter}*)*"
    return re.compile(rf"([{_HAN}]+)|([a-z]+(?=n't)|n't|(?<=\w)'(?:s|re|ve|ll|d|m)\b|{word}|[!?])")
