"""`recbole-ext fetch`: download a published data set and convert it, or download GloVe."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from recbole_ext.cli.convert import add_options, options_in
from recbole_ext.data.sources.downloads import BEHIND_TERMS, DOWNLOADS, GLOVE, GLOVE_CREDIT, fetch, glove_file


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=", ".join([*DOWNLOADS, *BEHIND_TERMS, GLOVE]))
    parser.add_argument("--cache", type=Path, help="where downloads are kept; default: your cache folder")
    parser.add_argument("--mirror", metavar="URL", help="a web folder with the publisher's files")
    add_options(parser, ["skip_bad_rows", "overwrite"])


def handle(arguments: Namespace) -> None:
    if arguments.name == GLOVE:
        path = glove_file(arguments.cache, arguments.mirror)
        print(
            f"Wrote {path}\n{GLOVE_CREDIT}\nUse it with --word_vectors={path if arguments.cache else GLOVE}"
        )
        return
    print(fetch(arguments.name, arguments.out, arguments.cache, arguments.mirror, options_in(arguments)))
