"""The runtime as a wheel, made from this package's own files. The same files give the same bytes."""

import ast
from base64 import urlsafe_b64encode
from functools import cache
from hashlib import sha256
from itertools import accumulate
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from recbole_ext.inference.packing.requirements import OF_EVERY_MODEL, PYTHONS, dotted
from recbole_ext.version import VERSION

NAME = "recbole_ext_runtime"
_ROOT, _RUNTIME = Path(__file__).parents[3], "recbole_ext/runtime/"
_INIT = '''\
"""The part of recbole-ext that serves a packed model. Start it with `recbole-ext-serve`."""

from recbole_ext.version import VERSION as __version__


def __getattr__(name):
    if name == "load":
        raise ImportError(
            "recbole_ext.load needs the whole of recbole-ext, and this environment has only its "
            "runtime. Run recbole-ext-serve here, or install recbole-ext in another environment."
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
'''
_ENTRY_POINTS = "[console_scripts]\nrecbole-ext-serve = recbole_ext.runtime.server.command:main\n"
_WHEEL = "Wheel-Version: 1.0\nGenerator: recbole-ext\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_wheel(folder: Path) -> Path:
    files = _sources()
    about = {"METADATA": _metadata(), "WHEEL": _WHEEL, "entry_points.txt": _ENTRY_POINTS}
    # pip keeps what is installed if its version is the same.
    version = f"{VERSION}+h{sha256(repr([files, about]).encode()).hexdigest()[:12]}"
    about["METADATA"] += f"Version: {version}\n"
    info = f"{NAME}-{version}.dist-info"
    files |= {f"{info}/{name}": text.encode() for name, text in about.items()}
    record = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    with ZipFile(path := folder / f"{NAME}-{version}-py3-none-any.whl", "w") as archive:
        for name, content in files.items():
            # It has no date, and is not compressed, since builds of zlib differ.
            entry = ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, content)
    return path


def _sources() -> dict[str, bytes]:
    """All of `runtime/`, whose forms are imported by name, and whatever that imports."""
    files = (path.relative_to(_ROOT).as_posix() for path in (_ROOT / "recbole_ext").rglob("*.py"))
    modules = {file.removesuffix(".py").removesuffix("/__init__").replace("/", "."): file for file in files}
    found = {modules["recbole_ext"]: _INIT.encode()}
    waiting = {"recbole_ext.version", *(name for name, file in modules.items() if file.startswith(_RUNTIME))}
    while waiting:
        if (file := modules[waiting.pop()]) not in found:
            found[file] = (_ROOT / file).read_bytes()
            waiting |= imports_in(found[file]) & modules.keys()
    return dict(sorted(found.items()))


@cache
def imports_in(source: bytes) -> frozenset[str]:
    """`from a import b` gives `a` and `a.b`, whether or not that is a module."""
    names: set[str] = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                names.update(accumulate((prefix + alias.name).split("."), "{}.{}".format))
    return frozenset(names)


def _metadata() -> str:
    lines = [
        "Metadata-Version: 2.1",
        f"Name: {NAME.replace('_', '-')}",
        "Summary: Serves a model that recbole-ext has packed",
        "License: MIT",
        f"Requires-Python: >={dotted(PYTHONS[0])}",
        *(f"Requires-Dist: {name}>={oldest}" for name, oldest in OF_EVERY_MODEL.items()),
    ]
    return "\n".join(lines) + "\n"


def _digest(content: bytes) -> str:
    return urlsafe_b64encode(sha256(content).digest()).rstrip(b"=").decode()
