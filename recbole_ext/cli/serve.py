"""`recbole-ext serve`: answer HTTP requests with any saved model, compiled or not."""

from argparse import ArgumentParser, Namespace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from recbole_ext.runtime.server import command

if TYPE_CHECKING:
    from recbole_ext.runtime.engine import Engine


def configure(parser: ArgumentParser) -> None:
    command.configure(parser)


def handle(arguments: Namespace) -> None:
    own_code = [str(path.absolute()) for path in arguments.models_from or ()]
    command.serve(arguments, f"{__name__}:{open_engine.__name__}", own_code)


def open_engine(folder: Path, *own_code: str) -> "Engine":
    from multiprocessing import parent_process

    from recbole_ext.inference.recommender import without_live_events

    # The command's own process has registered them already.
    if own_code and parent_process():
        _register(own_code)
    return without_live_events(folder).engine


@cache
def _register(own_code: tuple[str, ...]) -> None:
    from recbole_ext.training.own_code import register_from

    register_from([Path(path) for path in own_code])
