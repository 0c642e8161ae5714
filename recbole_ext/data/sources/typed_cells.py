"""Decimals and bytes, as databases export ids, to the text that users know."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any
from uuid import UUID

_UUID_BYTES = 16


class TypedColumn:
    """Spells the cells of one column. Its first bytes show whether it holds text."""

    def __init__(self, name: str, notes: list[str]) -> None:
        self._name, self._notes = name, notes
        self._holds_text: bool | None = None

    def spell(self, cells: Sequence[Any]) -> Sequence[Any]:
        kinds = set(map(type, cells))
        if kinds.isdisjoint((bytes, Decimal, list, dict)):
            return cells
        if self._holds_text is None and (found := _bytes_in(cells)):
            self._holds_text = all(_as_text(each) is not None for each in found)
            if not self._holds_text:
                self._notes.append(
                    f"The column {self._name!r} holds bytes, which were spelt like {_as_hex(found[0][:20])}."
                )
        return list(map(self._spell, cells))

    def _spell(self, cell: Any) -> Any:
        if isinstance(cell, Decimal):
            # `normalize` would round a long id to 28 digits.
            text = "" if cell.is_nan() else f"{cell:f}"
            return text.rstrip("0").removesuffix(".") if "." in text else text
        if isinstance(cell, bytes):
            return (self._holds_text and _as_text(cell)) or _as_hex(cell)
        if isinstance(cell, list):
            return list(map(self._spell, cell))
        if isinstance(cell, dict):
            return {key: self._spell(value) for key, value in cell.items()}
        return cell


def _bytes_in(value: Any) -> list[bytes]:
    if isinstance(value, list | dict):
        parts = value.values() if isinstance(value, dict) else value
        return [each for part in parts for each in _bytes_in(part)]
    return [value] if isinstance(value, bytes) else []


def _as_text(cell: bytes) -> str | None:
    try:
        text = cell.decode()
    except UnicodeDecodeError:
        return None
    has_controls = not text.isprintable() and any(sign < " " and sign not in "\t\n\r" for sign in text)
    return None if has_controls else text


def _as_hex(cell: bytes) -> str:
    return str(UUID(bytes=cell)) if len(cell) == _UUID_BYTES else cell.hex()
