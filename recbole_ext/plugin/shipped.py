"""The YAML files that ship in the package."""

from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any, Literal

import yaml

Kind = Literal["model", "protocol", "preset", "dataset"]


def _folder(kind: Kind) -> Traversable:
    if kind == "dataset":
        return files("recbole_ext.dataset_configs")
    return files("recbole_ext.properties") / kind


def names(kind: Kind) -> list[str]:
    entries = (entry.name for entry in _folder(kind).iterdir())
    return sorted(name.removesuffix(".yaml") for name in entries if name.endswith(".yaml"))


def read(kind: Kind, name: str, model: str) -> dict[str, Any]:
    """The file's settings, with those under `models: <model>:` on top. Empty if there is no such file."""
    if name not in names(kind):
        return {}
    settings = yaml.safe_load((_folder(kind) / f"{name}.yaml").read_text(encoding="utf-8"))
    by_model = settings.pop("models", {})
    return merge(settings, by_model.get(model, {}))


def merge(*layers: dict[str, Any]) -> dict[str, Any]:
    """Later layers win. Nested settings merge one level deep, so that a new `split` replaces the old one."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict):
                value = {**merged[key], **value} if isinstance(merged.get(key), dict) else dict(value)
            merged[key] = value
    return merged
