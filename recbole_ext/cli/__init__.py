"""The `recbole-ext` command. Each command imports what it needs, so that the others start quickly."""

import shlex
import sys
import traceback
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path

from recbole_ext.cli.arguments import add_models_from
from recbole_ext.errors import RecboleExtError
from recbole_ext.version import VERSION

# A command's module has its name, and a function `configure` that adds its arguments.
_COMMANDS = {
    "run": "train and test a model",
    "convert": "turn a table or a published data set into atomic files",
    "fetch": "download a data set and convert it, or download word vectors",
    "compare": "train several models on the same splits, and test their differences",
    "tune": "search a model's settings on the validation rows",
    "reproduce": "run a paper's comparison, and judge its claims",
    "recommend": "list a saved model's best items",
    "similar": "list the items that are most like an item",
    "update": "add events and items to a saved model, with no training",
    "refit": "train a run's model again, on every row",
    "export": "write a saved model's vectors for a search index",
    "serve": "answer HTTP requests with a saved model",
    "explain": "show why a saved model scores an item as it does",
    "models": "list the models and protocols",
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    if isinstance(sys.stdout, TextIOWrapper):
        # A console that is not UTF-8 may lack a sign of a title or an id.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = ArgumentParser(
        prog="recbole-ext", description="RecBole, with more models and rating prediction."
    )
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, about in _COMMANDS.items():
        command = commands.add_parser(
            name, help=about, description=f"{about.capitalize()}.", allow_abbrev=False
        )
        if name in arguments[:1]:
            import_module(f"{__name__}.{name}").configure(command)
            add_models_from(command)
    options, settings = parser.parse_known_args(arguments)
    options.command_line = shlex.join([parser.prog, *arguments])
    try:
        if options.models_from:
            import_module("recbole_ext.training.own_code").register_from(options.models_from)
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
    folders = getattr(sys.modules.get("recbole"), "__path__", [])
    if not str(error):
        return False
    return any(map(Path(origin.filename).is_relative_to, folders)) and (origin.line or "").startswith(
        "raise "
    )
