"""The `recbole-ext` command. Each command imports what it needs, so that the others start quickly."""

import sys
import traceback
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path

from recbole_ext.cli.arguments import add_models_from, refuse_extras
from recbole_ext.common.errors import RecboleExtError
from recbole_ext.data.sources import shell
from recbole_ext.version import VERSION

# A command's module has its name. Its `configure` adds the arguments, and its `handle` does the work.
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
    "remove": "take users and items out of a saved model",
    "rollback": "put back the model that a folder held before",
    "export": "write a saved model's vectors for a search index",
    "serve": "answer HTTP requests with a saved model",
    "pack": "write a folder that installs and serves a model, with no PyTorch",
    "explain": "show why a saved model scores an item as it does",
    "models": "list the models and protocols",
}
# Their `handle` is also given the arguments that the parser does not know.
_TAKE_SETTINGS = ("run", "compare", "tune", "reproduce")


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
            (module := import_module(f"{__name__}.{name}")).configure(command)
            add_models_from(command)
    options, settings = parser.parse_known_args(arguments)
    options.command_line = shell.join([parser.prog, *arguments])
    try:
        if options.models_from:
            import_module("recbole_ext.training.own_code").register_from(options.models_from)
        if arguments[0] in _TAKE_SETTINGS:
            module.handle(options, settings)
        else:
            refuse_extras(options, settings)
            module.handle(options)
    except KeyboardInterrupt as interrupt:
        advice = [options.on_interrupt] if "on_interrupt" in options else getattr(interrupt, "__notes__", [])
        print("Interrupted.", *advice, file=sys.stderr)
        return 130
    except Exception as error:
        if not _is_refusal(error):
            raise
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def _is_refusal(error: Exception) -> bool:
    if isinstance(error, RecboleExtError | OSError | ModuleNotFoundError):
        return True
    # RecBole refuses bad input with built-in errors. A `raise` of its own tells them from crashes.
    origin = traceback.extract_tb(error.__traceback__)[-1]
    folders = getattr(sys.modules.get("recbole"), "__path__", [])
    is_in_recbole = any(map(Path(origin.filename).is_relative_to, folders))
    return is_in_recbole and bool(str(error)) and (origin.line or "").startswith("raise ")
