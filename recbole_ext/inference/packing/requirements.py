"""What a packed model's environment installs."""

import re
import sys
from importlib.metadata import PackageNotFoundError, distribution

PYTHONS = ((3, 11), (3, 12), (3, 13))
THIS_PYTHON = sys.version_info[:2]
# The oldest release of each that will do.
OF_EVERY_MODEL = {
    "datasketch": "2.0",
    "filelock": "4.7",
    "httptools": "0.6.3",
    "numpy": "1.26",
    "prometheus-client": "0.20",
    "pydantic": "2.7",
    "pyyaml": "6",
    "safetensors": "0.4.4",
    "scipy": "1.12",
    "uvicorn": "0.58",
}
OF_NETWORKS = {"onnxruntime": "1.20"}


def requirements(has_network: bool) -> list[str]:
    needed = OF_EVERY_MODEL | OF_NETWORKS if has_network else OF_EVERY_MODEL
    return [line for name, oldest in sorted(needed.items()) for line in _pins(name, oldest)]


def _pins(name: str, oldest: str) -> list[str]:
    try:
        installed = distribution(name)
    except PackageNotFoundError:
        return [f"{name}>={oldest}"]
    # An index has no local versions, such as 1.2+cpu.
    version = installed.version.partition("+")[0]
    named = re.findall(r"Python :: (3)\.(\d+)", " ".join(installed.metadata.get_all("Classifier", [])))
    # A release that names some Pythons may have no build for the others. There, pip may take another.
    built = {THIS_PYTHON, *((int(major), int(minor)) for major, minor in named)}
    if not named or built >= set(PYTHONS):
        return [f"{name}=={version}"]
    signs = {each: "==" if each in built else "<=" if each < THIS_PYTHON else ">=" for each in PYTHONS}
    return [f'{name}{sign}{version}; python_version == "{dotted(each)}"' for each, sign in signs.items()]


def dotted(python: tuple[int, int]) -> str:
    return f"{python[0]}.{python[1]}"
