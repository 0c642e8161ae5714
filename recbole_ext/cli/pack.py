"""`recbole-ext pack`: write a folder that serves a model with no PyTorch."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="DIR/model", help="a saved model, or its run's folder")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="a new folder, or an earlier pack or refit"
    )
    parser.add_argument("--force", action="store_true", help="drop updates that only the model in --out has")


def handle(arguments: Namespace) -> None:
    from recbole_ext.inference.packing.folder import pack

    packed = pack(arguments.model.expanduser(), out := arguments.out.expanduser(), arguments.force)
    print(f"Packed {packed.description}, to {out}")
    if packed.has_new_requirements:
        print("Its requirements have changed. Install them again, and restart any server that runs there.")
    print("To serve it, run these in that folder, in an environment that does not have recbole-ext:")
    print("  pip install -r requirements.txt")
    print("  recbole-ext-serve model --port=8000")
