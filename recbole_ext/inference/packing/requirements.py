"""What a packed model's environment installs."""

import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import PackageNotFoundError, distribution

PYTHONS = ((3, 11), (3, 12), (3, 13))
THIS_PYTHON = sys.version_info[:2]
# The oldest release of each that will do.
OF_EVERY_MODEL = {
    "filelock": "4.7",
    "httptools": "0.6",
    "numpy": "1.26",
    "prometheus-client": "0.20",
    "pydantic": "2.7",
    "safetensors": "0.4.4",
    "scipy": "1.12",
    "uvicorn": "0.58",
}
OF_NETWORKS = {"onnxruntime": "1.20"}


def requirements(has_network: bool) -> list[str]:
    needed = OF_EVERY_MODEL | OF_NETWORKS if has_network else OF_EVERY_MODEL
    return [line for name, oldest in sorted(needed.items()) for line in _pins(name, oldest)]


def _pins(name: str, oldest: str) -> Iterable[str]:
    try:
        installed = distribution(name)
    except PackageNotFoundError:
        return [f"{name}>={oldest}"]
    # An index has no local versions, such as 1.2+cpu.
    version, classifiers = installed.version.partition("+")[0], installed.metadata.get_all("Classifier", [])
    signs = dict(_signs(classifiers))
    if set(signs.values()) == {"=="}:
        return [f"{name}=={version}"]
    return [f'{name}{sign}{version}; python_version == "{python}"' for python, sign in signs.items()]


def _signs(classifiers: list[str]) -> Iterator[tuple[str, str]]:
    """A release may have no build for a Python that it does not name. There, pip may take another."""
    for python in PYTHONS:
        name = "{}.{}".format(*python)
        if python == THIS_PYTHON or f"Programming Language :: Python :: {name}" in classifiers:
            yield name, "=="
        else:
            yield name, "<=" if python < THIS_PYTHON else ">="
