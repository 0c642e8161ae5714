"""`recbole-ext tune`: search a model's settings."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from recbole_ext.cli.arguments import add_data_and_files, parse_settings
from recbole_ext.data.sources import shell


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Any other --key=value is a fixed setting, such as --epochs=20."
    parser.add_argument("--model", "-m", required=True)
    add_data_and_files(parser)
    parser.add_argument(
        "--trials", type=int, default=20, help="in all, with those of earlier calls; default: 20"
    )
    parser.add_argument("--out", type=Path, default="tuning", help="default: tuning")
    parser.add_argument("--space", metavar="FILE", help="a YAML file, in place of the model's shipped space")
    parser.add_argument(
        "--storage", help="a file or a database URL in which several processes share the study"
    )
    parser.set_defaults(on_interrupt="Finished trials are kept. Give the same command to go on.")


def handle(arguments: Namespace, extras: list[str]) -> None:
    from recbole_ext.experiments.study import described
    from recbole_ext.experiments.tuning import tune

    best = tune(
        arguments.model,
        arguments.dataset,
        arguments.trials,
        arguments.out,
        space=arguments.space,
        storage=arguments.storage,
        config_files=arguments.config_files,
        config_dict=parse_settings(extras),
    )
    if best.trials["same_as"][1:].notna().all() and len(best.trials) > 1:
        print(f"All trials had the same validation {best.metric}, {best.score}. The defaults are kept.")
    else:
        print(f"Best validation {best.metric}: {best.score}, with {described(best.settings)}")
    own_code = [f"--models_from={path}" for path in arguments.models_from or []]
    print(f"Next: recbole-ext run {shell.join([f'--config_files={best.config_file}', *own_code])}")
