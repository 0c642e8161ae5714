"""`recbole-ext compare`: which model is better, and how surely."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from recbole_ext.cli.arguments import add_data_and_files, parse_settings
from recbole_ext.errors import TrainingError


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Any other --key=value is a setting for all models, such as --protocol=next-item."
    parser.add_argument("--models", required=True, help="such as TAMMF,TAMMF:paper,TAMMF:time_decay=False,FM")
    add_data_and_files(parser)
    parser.add_argument("--seeds", default="3", help="how many, or a list such as 1,2,3; default: 3")
    parser.add_argument("--out", type=Path, default="comparison", help="default: comparison")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once on this machine")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler, whose workers do the runs")
    parser.set_defaults(handle=handle, on_interrupt="Finished runs are kept. Give the same command to go on.")


def handle(arguments: Namespace, extras: list[str]) -> None:
    from recbole_ext.experiments.comparing import compare
    from recbole_ext.experiments.report import as_terminal_text

    seeds = arguments.seeds.strip("[],").split(",") if "," in arguments.seeds else arguments.seeds
    comparison = compare(
        arguments.models,
        arguments.dataset,
        seeds,
        arguments.out,
        config_files=arguments.config_files.split(),
        config_dict=parse_settings(extras),
        jobs=arguments.jobs,
        scheduler=arguments.scheduler,
    )
    print(f"{as_terminal_text(comparison)}\nWrote {arguments.out / 'report.html'}")
    if comparison.failures:
        raise TrainingError(
            "\n".join(f"{label} is left out. {why}" for label, why in comparison.failures.items())
        )
