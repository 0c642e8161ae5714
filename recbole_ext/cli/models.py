"""`recbole-ext models`: list what can be run."""

import textwrap
from argparse import ArgumentParser, Namespace

from recbole_ext.cli.arguments import refuse_extras


def configure(parser: ArgumentParser) -> None:
    parser.set_defaults(handle=handle)


def handle(options: Namespace, settings: list[str]) -> None:
    from recbole_ext.models import registry
    from recbole_ext.protocols.registry import OWN_PROTOCOLS, PROTOCOLS

    refuse_extras(options, settings)
    for name, model in (registry.MODELS | registry.OWN_MODELS).items():
        family = (
            "cross-domain"
            if registry.needs_source(model)
            else registry.FAMILIES.get(model.type, model.type.name.lower())
        )
        print(f"{name:13} {family.replace('_', '-'):15}{(model.__doc__ or '').strip().partition(chr(10))[0]}")
    print(f"\nProtocols: {', '.join([*sorted(PROTOCOLS), *OWN_PROTOCOLS])}\n")
    print(textwrap.fill(f"RecBole's own models: {', '.join(registry.recbole_model_names())}", width=100))
