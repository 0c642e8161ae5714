"""`recbole-ext convert`: a table or a published data set to atomic files."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from recbole_ext.cli.arguments import add_models_from
from recbole_ext.data.sources import user_lists, user_tables
from recbole_ext.data.sources.conversion import check_destination, convert
from recbole_ext.data.sources.options import FileOptions
from recbole_ext.data.sources.published import READERS

_FORMATS = {"table": user_tables.read, "lists": user_lists.read, **READERS}


def configure(command: ArgumentParser) -> None:
    formats = command.add_subparsers(required=True, metavar="FORMAT")
    for name, read in _FORMATS.items():
        about = (read.__doc__ or "").replace("%", "%%")
        parser = formats.add_parser(name, help=about, description=about, allow_abbrev=False)
        parser.add_argument("path", type=Path, metavar="FILE")
        parser.add_argument("--name", required=True, help="what --dataset will call it")
        parser.add_argument("--items", type=Path, metavar="FILE", help="a table with a row for each item")
        parser.add_argument("--users", type=Path, metavar="FILE", help="a table with a row for each user")
        add_options(parser, FileOptions.model_fields)
        add_models_from(parser)
        parser.set_defaults(read=read)


def add_options(parser: ArgumentParser, keys: Iterable[str]) -> None:
    parser.add_argument(
        "--out", type=Path, default="dataset", help="what --data_path will be; default: dataset"
    )
    add_flags(parser, keys)


def add_flags(parser: Any, keys: Iterable[str]) -> None:
    for key in keys:
        field = FileOptions.model_fields[key]
        switch: dict[str, Any] = {"action": "store_true"} if field.annotation is bool else {"metavar": "X"}
        parser.add_argument(f"--{key}", help=field.description, **switch)


def options_in(arguments: Namespace) -> FileOptions:
    return FileOptions.read({key: value for key, value in vars(arguments).items() if value is not None})


def handle(arguments: Namespace) -> None:
    options = options_in(arguments)
    check_destination(arguments.name, arguments.out, options.overwrite)
    source = arguments.read(
        arguments.path.expanduser(), arguments.items and arguments.items.expanduser(), options
    )
    if arguments.users:
        source.users = user_tables.read_attributes(arguments.users.expanduser(), options, "user")
    print(convert(source, arguments.name, arguments.out, options))
