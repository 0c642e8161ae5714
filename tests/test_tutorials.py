"""The tutorials, run from their pages.

A Python block with a `title` is saved under that name. A bash block is run, unless it installs. A text block
is what the bash block before it prints on standard output, and in it a line of `...` stands for any lines.

Words and whole numbers must be the same. Processors and PyTorch versions round differently, so a score may
be off by 0.02 or by 5%. A p-value, which has three decimals, may be off by 0.15. Times have one decimal,
and are not compared.
"""

import glob
import os
import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, redirect_stdout, suppress
from io import StringIO
from pathlib import Path

import pytest
from support import REPOSITORY

from recbole_ext.cli import main
from recbole_ext.models.registry import OWN_MODELS

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
DECIMAL = re.compile(r"[-+]?\d+\.\d+(?:e[-+]\d+)?")
# A p-value that is printed as "< 0.001" here may be "0.001" there, and a rule is as long as its column.
LAYOUT = re.compile(r"< (?=0\.001)|(?<=--)-+")
PAGE_PORT = "8000"


def is_close(shown, printed):
    decimals = len(shown.partition(".")[2])
    tolerance = 0.15 if decimals == 3 else 0.02
    return decimals == 1 or float(printed) == pytest.approx(float(shown), abs=tolerance, rel=0.05)


def is_same_line(shown, printed):
    lines = [LAYOUT.sub("", line) for line in (shown, printed)]
    shown_words, printed_words = (DECIMAL.sub("#", line).split() for line in lines)
    return shown_words == printed_words and all(map(is_close, *map(DECIMAL.findall, lines)))


def matches(shown, printed):
    """Says whether the lines on the page are the printed lines."""
    if not shown:
        return not printed
    if shown[0] == "...":
        return any(matches(shown[1:], printed[start:]) for start in range(len(printed) + 1))
    return bool(printed) and is_same_line(shown[0], printed[0]) and matches(shown[1:], printed[1:])


class Terminal(ExitStack):
    """Runs a reader's commands. Those that import PyTorch run in this process, except for the server."""

    def __init__(self):
        super().__init__()
        self.port = None

    def run(self, command):
        words = [name for word in shlex.split(command) for name in sorted(glob.glob(word)) or [word]]
        if words[:2] == ["recbole-ext", "serve"]:
            return self.serve(words[1:])
        if words[0] not in ("recbole-ext", "python"):
            return self.shell(command)
        with redirect_stdout(StringIO()) as printed:
            if words[0] == "python":
                runpy.run_path(words[1], run_name="__main__")
            else:
                assert main(words[1:]) == 0, command
        # A reader's next command would start with no model registered.
        OWN_MODELS.clear()
        for script in Path().glob("*.py"):
            sys.modules.pop(script.stem, None)
        return printed.getvalue()

    def shell(self, command):
        command = command.replace(f":{PAGE_PORT}", f":{self.port}")
        command = command.replace("| python", f"| {shlex.quote(sys.executable)}")
        return subprocess.check_output(
            ["bash", "-o", "pipefail", "-c", command],
            env=os.environ | {"no_proxy": "127.0.0.1"},
            encoding="utf-8",
            timeout=120,
        )

    def serve(self, arguments):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        arguments = [word.replace(PAGE_PORT, str(self.port)) for word in arguments]
        code = "from recbole_ext.cli import main; raise SystemExit(main())"
        server = self.enter_context(subprocess.Popen([sys.executable, "-c", code, *arguments]))
        self.callback(server.kill)
        deadline = time.monotonic() + 180
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), timeout=5):
                return ""
            time.sleep(0.1)
        pytest.fail("The server did not start.")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "tools"), [("researcher", ["bash"]), ("engineer", ["bash", "curl"])])
def test_a_tutorial_prints_what_its_page_shows(name, tools, tmp_path, monkeypatch):
    if not all(map(shutil.which, tools)):
        pytest.skip(f"It needs {' and '.join(tools)}.")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("RECBOLE_EXT_TOKEN", raising=False)
    page = (REPOSITORY / f"docs/tutorials/{name}.md").read_text(encoding="utf-8")
    printed, compared = "", 0
    with Terminal() as terminal:
        for language, title, text in BLOCK.findall(page):
            if language == "python":
                Path(title).write_text(text, encoding="utf-8")
            elif language == "bash" and "pip install" not in text:
                assert not printed, f"The page does not show this output:\n{printed}"
                printed = "".join(map(terminal.run, text.replace("\\\n", "").splitlines()))
            elif language == "text":
                assert matches(text.splitlines(), printed.splitlines()), f"Shown:\n{text}Printed:\n{printed}"
                printed, compared = "", compared + 1
    assert compared == page.count("```text") > 0


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("-------\nEASE   0.0701  12.3  0.002  better\nmore\n943 users", True),
        ("----\nEASE 0.1698 0.5 < 0.001 better\n943 users", False),
        ("----\nEASE 0.0698 0.5 < 0.001 worse\n943 users", False),
        ("----\nEASE 0.0698 0.5 < 0.001 better\n942 users", False),
        ("----\nEASE 0.0698 0.5 < 0.001 better\n943 users\nmore", False),
    ],
)
def test_only_rounding_times_and_layout_may_differ(printed, same):
    shown = ["----", "EASE 0.0698 0.5 < 0.001 better", "...", "943 users"]
    assert matches(shown, printed.splitlines()) == same
