"""From a request's bytes to its checked arguments."""

import json
import re
from collections import Counter
from math import isfinite
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from recbole_ext.data.ids import quoted
from recbole_ext.runtime.server.limits import LONGEST_TEXT, MOST_DIGITS, MOST_KEYS
from recbole_ext.runtime.server.replies import Refused

Body = TypeVar("Body", bound=BaseModel)
_JSON_TYPE = re.compile(r"\s*application/([^;]*\+)?json\s*(;.*)?", re.IGNORECASE)
_NO_JSON = "The body must be a JSON object, sent as application/json."


def parse(content: bytes, content_type: str, kind: type[Body]) -> Body:
    # A web page can send the other types to this port without asking first.
    arguments = _read_json(content) if _JSON_TYPE.fullmatch(content_type) else None
    if not isinstance(arguments, dict):
        raise Refused(422, _NO_JSON)
    try:
        return kind.model_validate(arguments)
    except ValidationError as error:
        # Of a value's several allowed types, the one that it came nearest to says most.
        problem = min(error.errors(), key=lambda each: each["type"].endswith("_type"))
        message = problem["msg"].removeprefix("Value error, ")
        name, *inner = problem["loc"]
        row = f", row {inner[0]}" if len(inner) > 1 and isinstance(inner[0], int) else ""
        raise Refused(422, f"{name}{row}: {message}. /docs has the arguments.") from None


def _read_json(content: bytes) -> Any:
    try:
        arguments = _DECODER.decode(text := content.decode(json.detect_encoding(content), "surrogatepass"))
        if "\\u" in text or not text.isascii():
            json.dumps(arguments, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise Refused(422, "The body has half of a character, such as \\ud800. Send whole ones.") from None
    except RecursionError:
        raise Refused(422, "The body's lists or objects are nested too deeply.") from None
    except ValueError:
        raise Refused(422, _NO_JSON) from None
    return arguments


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(pairs) > MOST_KEYS or any(len(key) > LONGEST_TEXT for key, _ in pairs):
        raise Refused(
            422, f"An object may have {MOST_KEYS:,} keys, each of at most {LONGEST_TEXT:,} characters."
        )
    if len(entries := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise Refused(422, f"An object has the key {quoted(key)} twice. Give it once, with all its values.")
    return entries


def _whole(text: str) -> int:
    if len(text.lstrip("-")) > MOST_DIGITS:
        raise Refused(422, f"A number has more than {MOST_DIGITS} digits. If it is an id, send it as text.")
    return int(text)


def _finite(text: str) -> float:
    if not isfinite(number := float(text)):
        raise Refused(422, f"The body has {quoted(text)}, which is no finite number. Send one, or null.")
    return number


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=_whole, parse_float=_finite, parse_constant=_finite
)
