"""The YAML files that ship in the package."""

from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml

Kind = Literal["model", "protocol", "dataset", "search", "paper"]


@cache
def _folder(kind: Kind) -> Path:
    package = Path(__file__).parents[1]
    # The folders are inside an installed package, and beside it in a checkout.
    root = package if (package / "properties").is_dir() else package.parent
    return root / "dataset_configs" if kind == "dataset" else root / "properties" / kind


def names(kind: Kind) -> tuple[str, ...]:
    return _names_in(_folder(kind))


@cache
def _names_in(folder: Path) -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in folder.glob("*.yaml")))


def read(kind: Kind, name: str, model: str = "") -> dict[str, Any]:
    """The file's settings, then those of the model's section. Empty if there is no such file."""
    settings = {key: value for key, value in _load(kind, name).items() if key != "models"}
    return merge(settings, section(kind, name, model))


def section(kind: Kind, name: str, model: str) -> dict[str, Any]:
    return _load(kind, name).get("models", {}).get(model, {})


def _load(kind: Kind, name: str) -> dict[str, Any]:
    return deepcopy(_parsed(_folder(kind) / f"{name}.yaml")) if name in names(kind) else {}


@cache
def _parsed(path: Path) -> dict[str, Any]:
    return yaml.safe_load(path.read_bytes())


def merge(*layers: dict[str, Any]) -> dict[str, Any]:
    """Later layers win. Nested settings merge one level deep, so that a new `split` replaces the old one."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict):
                value = {**merged[key], **value} if isinstance(merged.get(key), dict) else dict(value)
            merged[key] = value
    return merged
