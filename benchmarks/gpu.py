"""An epoch and a test of the five models and of RecBole's SASRec, on a GPU and on the same machine's CPU."""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import torch
from common import parser_with_data, print_header, print_row, stage
from pipeline import prepare

_NEXT: dict[str, Any] = {"protocol": "next-item"}
CASES: list[tuple[str, str, dict[str, Any]]] = [
    ("TAMMF", "ml-100k", {}),
    ("AM_LST", "ml-100k", {}),
    ("ITFR", "ml-100k", _NEXT),
    ("SASRec", "ml-100k", _NEXT | {"all_positions": True}),
    ("SASRec", "ml-100k", _NEXT),
    ("HARMF", "amazon-musical-instruments", {}),
    ("NMACDR", "amazon-toys", {"source_dataset": "amazon-baby"}),
    ("TAMMF", "ml-1m", {}),
    ("AM_LST", "ml-1m", {}),
    ("ITFR", "ml-1m", _NEXT),
]


def measure(model: str, dataset: str, settings: dict[str, Any], use_gpu: bool) -> list[str]:
    """The first epoch also solves what is solved once, so the second is the usual one."""
    run, seconds = prepare(model, dataset, use_gpu=use_gpu, **settings), []
    for epoch in range(2):
        start = perf_counter()
        run.trainer._train_epoch(run.train, epoch)
        torch.cuda.synchronize()
        seconds.append(perf_counter() - start)
    start = perf_counter()
    scores = run.trainer.evaluate(run.valid, load_best_model=False)
    metric = run.config["valid_metric"]
    return [
        *(f"{each:.2f}" for each in (*seconds, perf_counter() - start)),
        f"{metric} {scores[metric.lower()]}",
    ]


def is_slow_on_a_cpu(model: str, dataset: str, settings: dict[str, Any]) -> bool:
    return dataset == "ml-1m" or (model == "SASRec" and "all_positions" not in settings)


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("--all", action="store_true", help="also run on the CPU what takes minutes there")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU.")
    data = options.data.absolute()
    print(f"{torch.cuda.get_device_name()}; {torch.get_num_threads()} threads; PyTorch {torch.__version__}")
    print_header("Model", "Data", "Device", "First epoch, s", "Second epoch, s", "Validation, s", "Score")
    with TemporaryDirectory() as folder, chdir(folder):
        for model, dataset, settings in CASES:
            for name in filter(None, (dataset, settings.get("source_dataset"))):
                stage(data, name, Path(folder))
            label = model + " on all positions" * ("all_positions" in settings)
            for use_gpu in (True, False)[
                : 1 + (options.all or not is_slow_on_a_cpu(model, dataset, settings))
            ]:
                print_row(
                    label, dataset, "GPU" if use_gpu else "CPU", *measure(model, dataset, settings, use_gpu)
                )
