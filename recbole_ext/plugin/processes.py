"""Chooses a run's device, and joins the processes that RecBole's `nproc` or torchrun have started."""

import atexit
import os
from importlib import import_module
from typing import Any

import torch
from torch import distributed

from recbole_ext import errors
from recbole_ext.distributed import IN_STEP
from recbole_ext.models import registry
from recbole_ext.patching import Function, around, for_recbole_only
from recbole_ext.training.processes import is_under_torchrun, spawn

from recbole.config import Config


def install() -> None:
    around(Config, "_init_device")(_choose_device)
    around(import_module("recbole.trainer.trainer"), "DistributedDataParallel")(_also_on_cpus)
    around(import_module("recbole.quick_start"), "run")(_spawn_with_the_plugin)


def _spawn_with_the_plugin(original: Function, model: Any, *args: Any, **kwargs: Any) -> Any:
    def spawn_instead(_: Function, work: Function, args: tuple[Any, ...], nprocs: int, join: bool) -> None:
        spawn(work, args, nprocs)

    with for_recbole_only(torch.multiprocessing, "spawn", spawn_instead):
        return original(registry.adopt(model) if isinstance(model, type) else model, *args, **kwargs)


def _choose_device(original: Function, config: Config) -> None:
    settings = config.final_config_dict
    ids = settings["gpu_id"] if settings["use_gpu"] else ""
    settings["gpu_id"] = ",".join(map(str, ids)) if isinstance(ids, list | tuple) else str(ids)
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
        gpus = gpus_for(config, 1)
        # RecBole's own method would overwrite CUDA_VISIBLE_DEVICES.
        settings.update(single_spec=True, local_rank=0, device=torch.device("cuda" if gpus else "cpu"))
        if gpus and gpus[0]:
            settings["device"] = torch.device("cuda", gpus[0])


def gpus_for(config: Config, wanted: int) -> list[int]:
    """PyTorch's numbers of the GPUs that the run's processes take. Empty for a run on the CPU."""
    asked = [name.strip() for name in config["gpu_id"].split(",") if name.strip()]
    is_chosen = "gpu_id" in config.external_config_dict
    if asked and is_chosen and not torch.cuda.is_initialized():
        # As in RecBole, but the user's own limit stays.
        os.environ.setdefault("CUDA_VISIBLE_DEVICES", ",".join(asked))
    if not asked or not torch.cuda.is_available():
        return []
    limit = os.environ.get("CUDA_VISIBLE_DEVICES")
    visible = limit.replace(" ", "").split(",") if limit else list(map(str, range(torch.cuda.device_count())))
    if not is_chosen:
        gpus = list(range(max(len(visible), 1)))
    elif set(asked) <= set(visible):
        gpus = list(map(visible.index, asked))
    elif all(name.isdigit() and int(name) < len(visible) for name in asked):
        gpus = list(map(int, asked))
    else:
        raise errors.SettingError(
            f"gpu_id is {config['gpu_id']}, but the visible GPUs are {', '.join(visible)}. "
            "Leave gpu_id out, or change CUDA_VISIBLE_DEVICES."
        )
    if wanted > len(gpus):
        raise errors.SettingError(
            f"{wanted} processes need a GPU each, but {len(gpus)} are visible. "
            "Start fewer, list more in gpu_id, or set use_gpu to False."
        )
    return gpus


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _join(config: Config, local_rank: int, local_count: int, group: dict[str, Any]) -> None:
    settings, gpus = config.final_config_dict, gpus_for(config, local_count)
    if gpus:
        torch.cuda.set_device(gpus[local_rank])
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if gpus else "gloo", **group)
        atexit.register(_leave)

    # In the plugin's runs RecBole sees a single process, so that all ranks get the same batches and weights.
    in_step = bool(settings.get("protocol") or settings.get("all_positions"))
    setattr(config, IN_STEP, in_step)
    settings["single_spec"], settings["local_rank"] = in_step, 0 if in_step else local_rank
    settings["device"] = torch.device("cuda", gpus[local_rank]) if gpus else torch.device("cpu")
    settings["world_size"] = distributed.get_world_size()
    if distributed.get_rank():
        settings.update(state="error", show_progress=False, log_wandb=False)


def _also_on_cpus(original: Function, model: torch.nn.Module, device_ids: list[int]) -> Any:
    device = next(model.parameters()).device
    return original(model, device_ids=[device.index] if device.type == "cuda" else None)
