"""The `recbole-ext` command."""

import sys
import traceback
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from recbole_ext.cli import compare, convert, fetch, models, recommend, run, tune
from recbole_ext.errors import RecboleExtError
from recbole_ext.models.registry import RECBOLE_FOLDER
from recbole_ext.version import VERSION


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(
        prog="recbole-ext", description="RecBole, with more models and rating prediction."
    )
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (run, convert, fetch, compare, tune, recommend, models):
        command.add_to(commands)
    options, settings = parser.parse_known_args(arguments)
    try:
        options.handle(options, settings)
    except KeyboardInterrupt as interrupt:
        advice = [options.on_interrupt] if "on_interrupt" in options else getattr(interrupt, "__notes__", [])
        print("Interrupted.", *advice, file=sys.stderr)
        return 130
    except Exception as error:
        if not isinstance(
            error, RecboleExtError | OSError | ModuleNotFoundError
        ) and not _is_recboles_refusal(error):
            raise
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def _is_recboles_refusal(error: Exception) -> bool:
    """RecBole refuses bad input with built-in errors. A `raise` of its own tells them from crashes."""
    origin = traceback.extract_tb(error.__traceback__)[-1]
    return Path(origin.filename).is_relative_to(RECBOLE_FOLDER) and (origin.line or "").startswith("raise ")
