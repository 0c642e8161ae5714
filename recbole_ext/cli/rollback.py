"""`recbole-ext rollback`: put back the model that a folder held before."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="DIR/model", help="a saved model, or its run's folder")


def handle(arguments: Namespace) -> None:
    from recbole_ext.inference.rollback import rollback

    done = rollback(arguments.model.expanduser())
    print(f"Put the earlier model back in {done.folder}")
    print(
        f"Later events that it was given: {done.events:,}. Item cells that were undone: {done.cells:,}. "
        f"Models still kept: {done.versions_left}."
    )
    if done.is_same_training:
        print("Its weights are from the same training as those that it replaces.")
        if done.versions_left:
            print("A further rollback goes back past that refit or run.")
