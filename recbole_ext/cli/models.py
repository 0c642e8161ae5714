"""`recbole-ext models`: list what can be run."""

import textwrap
from argparse import Namespace
from typing import Any

from recbole_ext import shipped
from recbole_ext.cli.arguments import refuse_extras
from recbole_ext.models import registry


def add_to(commands: Any) -> None:
    commands.add_parser("models", help="list the models and protocols").set_defaults(handle=handle)


def handle(options: Namespace, settings: list[str]) -> None:
    refuse_extras(options, settings)
    for name, model in registry.MODELS.items():
        family = "cross-domain" if model.needs_source else registry.FAMILIES[model.type].replace("_", "-")
        print(f"{name:14}{family:15}{(model.__doc__ or '').partition(chr(10))[0]}")
    print(f"\nProtocols: {', '.join(shipped.names('protocol'))}\n")
    print(textwrap.fill(f"RecBole's own models: {', '.join(registry.recbole_model_names())}", width=100))
