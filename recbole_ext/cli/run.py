"""`recbole-ext run`: train and test one model."""

import os
from argparse import Namespace
from logging import getLogger
from multiprocessing import get_context
from typing import Any

from recbole_ext.cli.arguments import parse_settings
from recbole_ext.configuration.given import config_for, read_user_file
from recbole_ext.errors import SettingError
from recbole_ext.training.processes import is_under_torchrun, spawn
from recbole_ext.training.run import Run

from recbole.data.transform import construct_transform
from recbole.utils import get_flops, init_logger


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        help="train and test a model",
        description="Train and test a model of the plugin's or of RecBole's.",
        epilog="Any other setting is given as --key=value, for example --protocol=rating-temporal, "
        "--preset=paper, --results_dir=out, --data_path=data or --epochs=20.",
        allow_abbrev=False,
    )
    parser.add_argument("--model", "-m", help="default: `model:` in a config file, or else BPR")
    parser.add_argument("--dataset", "-d", help="default: `dataset:` in a config file, or else ml-100k")
    parser.add_argument("--config_files", default="", help="YAML files, separated by spaces")
    parser.add_argument(
        "--nproc", type=int, default=1, help="processes on this machine; with GPUs, one for each"
    )
    parser.add_argument("--ip", default="localhost", help="address of the master node")
    parser.add_argument("--port", default="5678", help="port of the master node")
    parser.add_argument("--world_size", type=int, default=-1, help="processes in all groups")
    parser.add_argument("--group_offset", type=int, default=0, help="rank of this group's first process")
    parser.set_defaults(handle=handle)


def handle(options: Namespace, settings: list[str]) -> None:
    if options.nproc < 1:
        raise SettingError(f"nproc is {options.nproc}, but must be at least 1.")
    files = options.config_files.split()
    config_dict = parse_settings(settings)
    named = {*config_dict, *(key for path in files for key in read_user_file(path))}

    if options.model or "model" not in named:
        config_dict["model"] = options.model or "BPR"
    if options.dataset or not named & {"dataset", "target_domain", "source_domain", "source_dataset"}:
        config_dict["dataset"] = options.dataset or "ml-100k"

    if options.nproc == 1 and options.world_size <= 0:
        scores = train_and_test(config_dict, files)
    else:
        group = {
            "nproc": options.nproc,
            "ip": options.ip,
            "port": options.port,
            "offset": options.group_offset,
        }
        group["world_size"] = options.nproc if options.world_size == -1 else options.world_size
        queue = get_context("spawn").SimpleQueue()
        spawn(_as_one_of_several, (config_dict | group, files, queue), options.nproc)
        scores = queue.get()
    for part, result in scores.items():
        if result and not (is_under_torchrun() and int(os.environ["RANK"])):
            print(f"{part:7}" + "  ".join(f"{metric} {score}" for metric, score in result.items()))


def _as_one_of_several(rank: int, settings: dict[str, Any], files: list[str], queue: Any) -> None:
    scores = train_and_test(settings | {"local_rank": rank}, files)
    if rank == 0:
        queue.put(scores)


def train_and_test(settings: dict[str, Any], files: list[str]) -> dict[str, dict[str, float] | None]:
    config, log = config_for(settings, files), getLogger()
    init_logger(config)
    log.info(config)
    run = Run.prepare(config)
    log.info(run.dataset)
    log.info(run.model)
    # The count may draw random numbers, and the scores must be those of `run_recbole`.
    log.info(
        f"FLOPs: {get_flops(run.model, run.dataset, config['device'], log, construct_transform(config))}"
    )
    run.fit(show_progress=config["show_progress"])
    run.evaluate(show_progress=config["show_progress"])
    run.save()
    log.info(f"best valid: {run.valid_result}")
    log.info(f"test result: {run.test_result}")
    return {"valid": run.valid_result, "test": run.test_result}
