"""Chooses a run's device, and joins the processes that RecBole's `nproc` or torchrun have started."""

import atexit
import os
from importlib import import_module
from typing import Any

import torch
from torch import distributed

from recbole_ext import errors
from recbole_ext.distributed import IN_STEP
from recbole_ext.patching import Function, around, for_recbole_only
from recbole_ext.training.processes import is_under_torchrun, spawn

from recbole.config import Config


def install() -> None:
    around(Config, "_init_device")(_choose_device)
    around(import_module("recbole.trainer.trainer"), "DistributedDataParallel")(_also_on_cpus)
    around(import_module("recbole.quick_start"), "run")(_spawn_with_the_plugin)


def _spawn_with_the_plugin(original: Function, *args: Any, **kwargs: Any) -> Any:
    def spawn_instead(_: Function, work: Function, args: tuple[Any, ...], nprocs: int, join: bool) -> None:
        spawn(work, args, nprocs)

    with for_recbole_only(torch.multiprocessing, "spawn", spawn_instead):
        return original(*args, **kwargs)


def _choose_device(original: Function, config: Config) -> None:
    settings = config.final_config_dict
    if not settings["use_gpu"]:
        # RecBole looks at gpu_id alone.
        settings["gpu_id"] = ""
    if is_under_torchrun():
        _join(config, int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"]), {})
    elif "local_rank" in settings:
        group = {
            "init_method": f"tcp://{settings['ip']}:{settings['port']}",
            "rank": settings["offset"] + settings["local_rank"],
            "world_size": settings["world_size"],
        }
        _join(config, settings["local_rank"], settings["nproc"], group)
    else:
        original(config)


def _join(config: Config, local_rank: int, local_count: int, group: dict[str, Any]) -> None:
    settings, ids = config.final_config_dict, config.final_config_dict["gpu_id"]
    settings["gpu_id"] = ",".join(map(str, ids)) if isinstance(ids, list | tuple) else str(ids)
    if "gpu_id" in config.external_config_dict:
        os.environ["CUDA_VISIBLE_DEVICES"] = settings["gpu_id"]
    on_gpus = bool(settings["gpu_id"]) and torch.cuda.is_available()
    if on_gpus:
        if local_count > torch.cuda.device_count():
            raise errors.SettingError(
                f"{local_count} processes need a GPU each, but {torch.cuda.device_count()} are visible. "
                "Start fewer, list more in gpu_id, or set use_gpu to False."
            )
        torch.cuda.set_device(local_rank)
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if on_gpus else "gloo", **group)
        atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())

    # In the plugin's runs RecBole sees a single process, so that all ranks get the same batches and weights.
    in_step = bool(settings.get("protocol") or settings.get("all_positions"))
    setattr(config, IN_STEP, in_step)
    settings["single_spec"], settings["local_rank"] = in_step, 0 if in_step else local_rank
    settings["device"] = torch.device("cuda", local_rank) if on_gpus else torch.device("cpu")
    settings["world_size"] = distributed.get_world_size()
    if distributed.get_rank():
        settings.update(state="error", show_progress=False, log_wandb=False)


def _also_on_cpus(original: Function, model: torch.nn.Module, device_ids: list[int]) -> Any:
    return original(model, device_ids=device_ids if next(model.parameters()).is_cuda else None)
