"""One shim for each way in which RecBole fails on current libraries. None changes a result."""

import sys
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.sparse import dok_matrix

from recbole_ext.data.files import atomic
from recbole_ext.data.files.atomic_rows import read_table
from recbole_ext.plugin.patching import Function, around, for_recbole_only

from recbole.config import Config
from recbole.data.dataset import Dataset, SequentialDataset
from recbole.evaluator import Collector
from recbole.utils import FeatureSource, FeatureType

_CHECKPOINT_READERS = [
    ("recbole.quick_start", "load_data_and_model"),
    ("recbole.trainer:Trainer", "evaluate"),
    ("recbole.trainer:Trainer", "resume_checkpoint"),
    ("recbole.model.general_recommender.convncf:ConvNCF", "__init__"),
    ("recbole.model.general_recommender.nais:NAIS", "__init__"),
    ("recbole.model.general_recommender.neumf:NeuMF", "__init__"),
    ("recbole.model.general_recommender.ract:RaCT", "__init__"),
    ("recbole.model.context_aware_recommender.kd_dagfm:KD_DAGFM", "__init__"),
    ("recbole.model.sequential_recommender.s3rec:S3Rec", "__init__"),
]


def install() -> None:
    _import_quick_start_without_ray()
    _restore_numpy_aliases()
    _import_models_without_anomaly_mode()
    _let_recbole_read_its_checkpoints()
    _restore_dok_update()
    _restore_pandas_fillna()
    _restore_pandas_agg()
    _let_hyperopt_draw_from_recboles_generator()
    _let_metrics_read_counts()
    _count_no_flops_without_predict()
    _give_ksr_one_precision()
    _find_the_defaults_of_tree_models()
    _avoid_torch_warnings()


def _import_quick_start_without_ray() -> None:
    """The Ray that RecBole pins is broken or absent, and RecBole only wants it for `tune.report`."""

    def report(**metrics: float) -> None:
        if "ray.tune" in sys.modules:
            sys.modules["ray.tune"].report(**metrics)

    stand_in = ModuleType("ray")
    vars(stand_in)["tune"] = SimpleNamespace(report=report)
    real_ray = sys.modules.pop("ray", None)
    sys.modules["ray"] = stand_in
    try:
        import_module("recbole.quick_start")
    finally:
        del sys.modules["ray"]
        if real_ray is not None:
            sys.modules["ray"] = real_ray


def _restore_numpy_aliases() -> None:
    """RecBole sets these from names that NumPy 2 removed, and not at all for an unpickled Config."""
    aliases = {
        "bool": np.bool_,
        "int": np.int_,
        "long": np.int_,
        "float": np.float64,
        "complex": np.complex128,
        "object": np.object_,
        "str": np.str_,
        "unicode": np.str_,
    }
    for name, kind in aliases.items():
        vars(np).setdefault(name, kind)
    Config.compatibility_settings = lambda config: None


def _import_models_without_anomaly_mode() -> None:
    """Importing RecBole's sequential models switches on PyTorch's slow anomaly checks for the process."""
    with torch.autograd.set_detect_anomaly(torch.is_anomaly_enabled()):
        import_module("recbole.model.sequential_recommender")


def _let_recbole_read_its_checkpoints() -> None:
    """Checkpoints hold a pickled Config, which `torch.load` refuses by default."""

    def load(original: Function, *args: Any, **kwargs: Any) -> Any:
        return original(*args, **{"weights_only": False, "map_location": "cpu", **kwargs})

    def reader(original: Function, *args: Any, **kwargs: Any) -> Any:
        with for_recbole_only(torch, "load", load):
            return original(*args, **kwargs)

    for owner, name in _CHECKPOINT_READERS:
        around(resolve_name(owner), name)(reader)


def _restore_dok_update() -> None:
    """LightGCN and six other graph models fill their matrices with this method, which SciPy removed."""

    def update(matrix: dok_matrix, entries: dict[tuple[int, int], float]) -> None:
        if entries:
            rows, columns = np.array(list(entries)).T
            matrix[rows, columns] = list(entries.values())

    if not hasattr(dok_matrix, "_update"):
        dok_matrix._update = update


def _restore_pandas_fillna() -> None:
    """pandas 3 ignores `frame[field].fillna(inplace=True)`, so the gaps are filled before RecBole tries."""

    def quietly(original: Function, *args: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="A value is (being set|trying to be set) on a copy")
            return original(*args)

    @around(Dataset, "_load_feat")
    def load_file(original: Function, dataset: Dataset, filepath: str, source: Any) -> Any:
        def read(read_csv: Function, path: str, **options: Any) -> pd.DataFrame:
            config = dataset.config
            if not atomic.reads_strictly(config):
                frame = read_csv(path, **options)
            else:
                required = {dataset.uid_field, dataset.iid_field}
                if source == FeatureSource.INTERACTION:
                    required = atomic.required_fields(config, getattr(dataset, "reads_ratings", False))
                frame = read_table(Path(path), config, options["usecols"], required)
            return frame.fillna({column: "" for column in frame if column.endswith("_seq")})

        with for_recbole_only(pd, "read_csv", read):
            return quietly(original, dataset, filepath, source)

    @around(Dataset, "_fill_nan")
    def fill_gaps(original: Function, dataset: Dataset) -> None:
        for frame in (getattr(dataset, name) for name in dataset.feat_name_list):
            for field in frame:
                if dataset.field2type[field] == FeatureType.TOKEN:
                    frame[field] = frame[field].fillna(0)
                elif dataset.field2type[field] == FeatureType.FLOAT:
                    frame[field] = frame[field].fillna(frame[field].mean())
        quietly(original, dataset)


def _restore_pandas_agg() -> None:
    """Before pandas 3, `column.agg(len)` gave the length of each cell."""

    def agg(original: Function, column: pd.Series, function: Any) -> Any:
        if function is len:
            return column.map(len)
        if function is np.concatenate:
            return np.concatenate(column.tolist())
        return original(column, function)

    def with_old_agg(original: Function, *args: Any) -> Any:
        with for_recbole_only(pd.Series, "agg", agg):
            return original(*args)

    around(Dataset, "_from_scratch")(with_old_agg)
    around(SequentialDataset, "_benchmark_presets")(with_old_agg)


def _let_hyperopt_draw_from_recboles_generator() -> None:
    """RecBole's exhaustive search hands hyperopt a RandomState, and hyperopt now calls `integers` on it."""

    class RandomState(np.random.RandomState):
        integers = np.random.RandomState.randint

    @around(import_module("recbole.trainer.hyper_tuning"), "exhaustive_search")
    def search(original: Function, *args: Any, **kwargs: Any) -> Any:
        with for_recbole_only(np.random, "RandomState", lambda _, seed: RandomState(seed)):
            return original(*args, **kwargs)


def _let_metrics_read_counts() -> None:
    """RecBole calls `.cpu()` on all that it collects, also on the counts of ItemCoverage and the like."""

    @around(Collector, "get_data_struct")
    def collect(original: Function, collector: Collector) -> Any:
        collected = collector.data_struct._data_dict
        counts = {key: collected.pop(key) for key in list(collected) if not torch.is_tensor(collected[key])}
        result = original(collector)
        collected.update(counts)
        result._data_dict.update(counts)
        return result


def _count_no_flops_without_predict() -> None:
    """`predict` of SASRecCPR and GRU4RecCPR is `assert False`, and only the count for the log calls it.

    A model that only ranks all items need not have `predict` either.
    """

    @around(import_module("recbole.utils"), "get_flops")
    def count(original: Function, *args: Any, **kwargs: Any) -> float:
        try:
            return original(*args, **kwargs)
        except (AssertionError, NotImplementedError):
            return 0.0


def _give_ksr_one_precision() -> None:
    """KSR multiplies its float32 states by relation vectors that it has loaded as float64."""

    @around(resolve_name("recbole.model.sequential_recommender.ksr:KSR"), "__init__")
    def build(original: Function, model: Any, *args: Any, **kwargs: Any) -> None:
        original(model, *args, **kwargs)
        model.relation_Matrix = model.relation_Matrix.float()


def _find_the_defaults_of_tree_models() -> None:
    """Their property files have lower-case names, which RecBole finds only where case is ignored."""

    @around(Config, "_load_internal_config_dict")
    def load(original: Function, config: Config, model: str, model_class: type, dataset: str) -> None:
        original(config, model.lower() if model in ("XGBoost", "LightGBM") else model, model_class, dataset)


def _avoid_torch_warnings() -> None:
    trainer_module = import_module("recbole.trainer.trainer")
    current = {name: partial(getattr(torch.amp, name), "cuda") for name in ("GradScaler", "autocast")}
    vars(trainer_module)["amp"] = SimpleNamespace(**vars(trainer_module.amp) | current)
    for message in ("The given NumPy array is not writable", "torch.sparse.SparseTensor.* is deprecated"):
        warnings.filterwarnings("ignore", message=message, module=r"recbole\.")
