"""Text to words."""

import html
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import islice

# So many characters are read for each word that is wanted, which bounds the cost of any text.
CHARACTERS_A_WORD = 30

_TAG = re.compile(r"</?[a-zA-Z][a-zA-Z0-9]*(?:\s+[\w-]+=[^<>]*)?\s*/?>")
_HAN = "\u3400-\u4dbf\u4e00-\u9fff"
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^ \u3040-\u30ff\u4e00-\u9fff]{2,}")


def tokenise(text: str, limit: int, is_html: bool = False) -> list[str]:
    """The first `limit` words, as GloVe spells them: `doesn't` is `does` and `n't`, and ! and ? are words."""
    text = text[: limit * CHARACTERS_A_WORD]
    if is_html:
        # Amazon's reviews have &#34; for a quote, and some have been escaped twice.
        text = _TAG.sub(" ", html.unescape(html.unescape(text)))
    return list(islice(_words(fold(text)), limit))


def words_of(text: str) -> list[str]:
    """The keywords of a title or a description, with no signs and no single letters."""
    # A pattern's \w would break words at their marks, such as Hindi's vowels.
    letters = "".join(sign if unicodedata.category(sign)[0] in "LMN" else " " for sign in fold(text))
    return _WORD.findall(letters)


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
