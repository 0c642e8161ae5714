"""Word vectors for a vocabulary: from a file, from gensim-data, or trained on the text."""

import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile
from logging import getLogger
from pathlib import Path
from statistics import mode

import numpy as np

from recbole_ext.common.errors import DataError
from recbole_ext.data.sources.downloads import GLOVE, glove_file
from recbole_ext.data.text.gensim_log import quiet_gensim
from recbole_ext.data.text.tokens import fold

_GENSIM_NAME = re.compile(r"(glove|word2vec|fasttext|conceptnet)-[a-z0-9-]+")
_MARKED_KEYS = {"conceptnet-": "/c/en/word", "word2vec-ruscorpora": "word_NOUN"}
_ENGLISH = ("glove-wiki", "word2vec-google", "fasttext-wiki")
_LONGEST_LINE = 1_000_000
_LINES_THAT_SET_THE_SIZE = 100
_FORMATS = (
    "word_vectors must be a UTF-8 text file with a word and its numbers on each line, as GloVe's are, "
    "or a binary word2vec file named *.bin. Either may be gzipped, as *.gz."
)

Entries = Iterable[tuple[str, np.ndarray]]


def vectors_for(
    vocabulary: list[str], documents: list[np.ndarray], source: str | None, size: int, seed: int
) -> np.ndarray:
    """A row for each word, centred and scaled. `documents` hold the word numbers of the training text."""
    log = getLogger()
    if not vocabulary:
        return np.zeros((0, size), np.float32)
    with quiet_gensim():
        if source is None:
            log.info("No word_vectors are given, so Word2Vec is trained on the training text.")
            entries = _trained(vocabulary, documents, size, seed)
        else:
            entries = _pretrained(source, set(vocabulary))
        found: dict[str, np.ndarray] = {}
        for spelling, vector in entries:
            if (word := fold(spelling)) == spelling or word not in found:
                found[word] = vector
    covered = np.array([word in found for word in vocabulary])
    if not covered.any():
        raise DataError(
            f"{source} has none of the text's words, such as {', '.join(vocabulary[:3])}. "
            "Choose vectors of the text's language, or leave out word_vectors."
        )
    known = np.stack([found[word] for word in vocabulary if word in found]).astype(np.float64)
    if source is not None:
        share = covered[np.concatenate(documents)].mean()
        (log.info if share >= 0.5 else log.warning)(
            f"Word vector coverage: {source} has vectors of size {known.shape[1]} for {len(known):,} of "
            f"{len(covered):,} words, which are {share:.1%} of the training text. The rest get random ones."
        )
    known -= known.mean(axis=0)
    table = np.random.default_rng(seed).standard_normal((len(vocabulary), known.shape[1]), np.float32)
    table[covered] = known / (known.std() or 1.0)
    return table


def _trained(vocabulary: list[str], documents: list[np.ndarray], size: int, seed: int) -> Entries:
    # gensim takes a second to import, which runs without text should not pay.
    from gensim.models import Word2Vec

    spellings = np.array(vocabulary, dtype=object)
    sentences = [spellings[document].tolist() for document in documents]
    # More workers would make the vectors differ from run to run.
    vectors = Word2Vec(sentences, vector_size=size, min_count=1, workers=1, seed=seed).wv
    return zip(vectors.index_to_key, vectors.vectors, strict=True)


def _pretrained(source: str, wanted: set[str]) -> Entries:
    from gensim import downloader
    from gensim.models import KeyedVectors

    path = Path(source).expanduser().absolute()
    if source.lower() == GLOVE and not path.is_file():
        path = glove_file()
    if path.is_file():
        try:
            if not path.name.lower().endswith((".bin", ".bin.gz")):
                return list(_read_text(path, wanted))
            vectors = KeyedVectors.load_word2vec_format(str(path), binary=True, unicode_errors="replace")
        except DataError:
            raise
        except (OSError, EOFError, ValueError, MemoryError, zlib.error) as error:
            raise DataError(f"Cannot read {path} ({str(error)[:120]}). {_FORMATS}") from None
    elif _GENSIM_NAME.fullmatch(source):
        _refuse_unmatchable(source, wanted)
        try:
            vectors = downloader.load(source)
        except Exception as error:  # gensim raises a bare Exception for a failed download.
            raise DataError(
                f"word_vectors is {source!r}, which is no file, and gensim could not fetch it ({error}). "
                "Check the name and the connection, or give a file."
            ) from None
    else:
        raise DataError(
            f"word_vectors is {source!r}, but there is no file {path}. "
            "Give a file, glove, or a gensim-data name such as glove-wiki-gigaword-100."
        )
    if not np.isfinite(vectors.vectors).all():
        raise DataError(f"{source} holds numbers that are not finite. {_FORMATS}")
    return [(word, vectors[word]) for word in vectors.key_to_index if word and fold(word) in wanted]


def _refuse_unmatchable(name: str, wanted: set[str]) -> None:
    """The download may take gigabytes."""
    for start, example in _MARKED_KEYS.items():
        if name.startswith(start):
            raise DataError(
                f"word_vectors is {name!r}, whose entries are spelt like {example}, so none can match a "
                "word. Choose vectors of plain words, such as glove-wiki-gigaword-100."
            )
    if name.startswith(_ENGLISH) and not any(word.isascii() and word.isalpha() for word in wanted):
        raise DataError(
            f"word_vectors is {name!r}, which is English, but the text has words like {min(wanted)!r}. "
            "Give a file of vectors in the text's language, or leave out word_vectors."
        )


def _read_text(path: Path, wanted: set[str]) -> Iterator[tuple[str, np.ndarray]]:
    """gensim's own reader fails on the words with spaces in GloVe's files, and parses millions of others."""
    lines = _numbered_fields(path)
    head = list(islice(lines, _LINES_THAT_SET_THE_SIZE))
    promised = None
    if head and len(head[0][1]) == 2 and all(map(bytes.isdigit, head[0][1])):
        promised, size = map(int, head.pop(0)[1])
    else:
        size = mode([len(list(takewhile(_is_number, fields[:0:-1]))) for _, fields in head] or [0])
    if size < 2:
        raise DataError(f"{path} holds no word vectors. {_FORMATS}")

    count = 0
    for number, fields in chain(head, lines):
        count += 1
        word = b" ".join(fields[:-size]).decode(errors="replace")
        # A word may end in a number, as `route 66` does, but two more numbers make a longer vector.
        is_long = len(fields) > size + 2 and all(map(_is_number, fields[-size - 2 : -size]))
        is_whole = len(fields) > size and _is_number(fields[-size]) and not is_long
        if is_whole and fold(word) not in wanted:
            continue
        if not is_whole or not all(map(_is_number, fields[-size:])):
            raise DataError(f"{path}, line {number}: expected a word and {size} finite numbers. {_FORMATS}")
        yield word, np.array(fields[-size:], float)
    if promised not in (None, count):
        raise DataError(
            f"{path} has {count} vectors, but its first line promises {promised}. Fetch it again."
        )


def _numbered_fields(path: Path) -> Iterator[tuple[int, list[bytes]]]:
    from gensim.utils import open as open_unpacked

    with open_unpacked(str(path), "rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1):
            if len(line) == _LONGEST_LINE:
                raise DataError(f"{path}, line {number} has more than {_LONGEST_LINE:,} bytes. {_FORMATS}")
            if fields := line.removeprefix(b"\xef\xbb\xbf").split():
                yield number, fields


def _is_number(field: bytes) -> bool:
    try:
        return abs(float(field)) < np.inf
    except ValueError:
        return False
