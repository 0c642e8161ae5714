"""Chooses a run's device, and joins the processes that RecBole's `nproc` or torchrun have started."""

import atexit
import os
import sys
from importlib import import_module
from itertools import takewhile
from logging import getLogger
from typing import Any

import torch
from torch import distributed

from recbole_ext.common import errors
from recbole_ext.common.distributed import IN_STEP
from recbole_ext.common.settings import is_unset
from recbole_ext.models import registry
from recbole_ext.plugin.patching import Function, around, for_recbole_only
from recbole_ext.training.processes import is_under_torchrun, spawn

from recbole import utils
from recbole.config import Config
from recbole.data import utils as data_utils
from recbole.data.dataset import Dataset
from recbole.model.context_aware_recommender.kd_dagfm import KD_DAGFM
from recbole.trainer import Trainer


def install() -> None:
    around(Config, "_init_device")(_choose_device)
    around(import_module("recbole.trainer.trainer"), "DistributedDataParallel")(_also_on_cpus)
    around(import_module("recbole.quick_start"), "run")(_spawn_with_the_plugin)
    # A cached data set passes only the first of these, and one that is built by hand only the second.
    around(data_utils, "create_dataset")(lambda original, config: original(_enter_device(config)))
    around(Dataset, "__init__")(lambda original, dataset, config: original(dataset, _enter_device(config)))
    # RecBole hides the GPUs from a run on the CPU, so these three take any GPU to be the run's.
    around(utils, "get_gpu_usage")(_gpu_usage)
    around(Trainer, "__init__")(_scale_only_on_gpus)
    around(KD_DAGFM, "__init__")(_build_on_the_runs_device)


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
        # RecBole's own method sets CUDA_VISIBLE_DEVICES. That overwrites the user's limit, and it has no
        # effect once anything has asked whether CUDA is available.
        settings.update(single_spec=True, local_rank=0, device=torch.device("cuda" if gpus else "cpu"))
        if gpus and gpus[0]:
            settings["device"] = torch.device("cuda", gpus[0])


def _enter_device(config: Config) -> Config:
    """A run begins with its data. From here on, a model's bare `.cuda()` must mean the run's card."""
    if "device" in config and _is_gpu(config["device"]):
        # With no number, the device would follow a later run to its card.
        config["device"] = device = _numbered_device(config)
        if _is_gpu(device):
            torch.cuda.set_device(device.index)
    return config


def _numbered_device(config: Config) -> torch.device:
    # The config may be that of a checkpoint from a machine with more GPUs.
    if not (count := usable_gpus()):
        return torch.device("cpu")
    index = torch.device(config["device"]).index
    if index is None:
        index = 0 if "gpu_id" in config.external_config_dict else torch.cuda.current_device()
    return torch.device("cuda", index if index < count else 0)


def _is_gpu(device: torch.device | str) -> bool:
    return torch.device(device).type == "cuda"


def _gpu_usage(original: Function, device: Any = None) -> str:
    return original(device) if device is None or _is_gpu(device) else "0.0 / 0.0"


def _scale_only_on_gpus(original: Function, trainer: Trainer, config: Config, model: Any) -> None:
    original(trainer, config, model)
    trainer.enable_scaler = trainer.enable_scaler and _is_gpu(config["device"])


def _build_on_the_runs_device(original: Function, model: KD_DAGFM, config: Config, dataset: Any) -> None:
    with for_recbole_only(torch.cuda, "is_available", lambda _: _is_gpu(config["device"])):
        original(model, config, dataset)


def usable_gpus() -> int:
    """`device_count` alone also counts cards whose driver is too old."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def gpus_for(config: Config, wanted: int) -> list[int]:
    """PyTorch's numbers of the GPUs that the run's processes take. Empty for a run on the CPU."""
    names = config["gpu_id"].replace(" ", "").split(",")
    asked = [name for name in names if not is_unset(name) and not name.startswith("-")]
    is_chosen = "gpu_id" in config.external_config_dict
    if is_chosen and not all(map(str.isdigit, asked)) and not torch.cuda.is_initialized():
        # A card's UUID, or a part of a card, can be named only there.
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
    elif not limit and wanted == 1:
        # As in RecBole, the list ends at the first card that does not exist.
        gpus = list(map(int, takewhile(visible.__contains__, asked)))
        getLogger().warning(
            f"gpu_id is {config['gpu_id']}, but the GPUs are {', '.join(visible)}, so the run takes "
            f"{f'GPU {gpus[0]}' if gpus else 'the CPU'}. Name GPUs that exist, or leave gpu_id out."
        )
        return gpus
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
        # PyTorch for Windows has neither libuv nor NCCL.
        if sys.platform == "win32":
            os.environ.setdefault("USE_LIBUV", "0")
        backend = "nccl" if gpus and distributed.is_nccl_available() else "gloo"
        distributed.init_process_group(backend, **group)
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
