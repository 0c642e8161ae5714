"""`recbole-ext models`: list what can be run."""

import textwrap
from argparse import ArgumentParser, Namespace


def configure(parser: ArgumentParser) -> None:
    """It has no arguments of its own."""


def handle(options: Namespace) -> None:
    from recbole_ext.models import registry
    from recbole_ext.protocols.registry import OWN_PROTOCOLS, PROTOCOLS

    for name, model in (registry.MODELS | registry.OWN_MODELS).items():
        family = "cross-domain" if registry.needs_source(model) else model.type.name.lower()
        family = family.replace("context", "context-aware")
        print(f"{name:13} {family:15}{(model.__doc__ or '').strip().partition(chr(10))[0]}")
    print(f"\nProtocols: {', '.join([*sorted(PROTOCOLS), *OWN_PROTOCOLS])}\n")
    print(textwrap.fill(f"RecBole's own models: {', '.join(registry.recbole_model_names())}", width=100))
