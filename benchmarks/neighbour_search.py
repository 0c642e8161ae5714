"""LSH beside exact search: recall on learnt vectors, and time and memory on many users."""

import json
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from common import FOLDER, parser_with_data, print_header, print_row, run_python, stage
from experiments import EXPERIMENTS
from pipeline import prepare

from recbole_ext.models.nmacdr.neighbours import exact_neighbours, lsh_neighbours

NEIGHBOURS, QUERIES = 10, 10_000


def recall(found: torch.Tensor, wanted: torch.Tensor) -> str:
    return f"{(found.unsqueeze(2) == wanted.unsqueeze(1)).any(dim=1).float().mean():.3f}"


def recall_on_learnt_vectors(data: Path, work: Path) -> None:
    print_header("Source", "Users", "Recall@10")
    for name in (name for name in EXPERIMENTS if name.startswith("nmacdr")):
        source, target = (EXPERIMENTS[name].settings[key] for key in ("source_dataset", "dataset"))
        for dataset in (source, target):
            stage(data, dataset, work)
        with chdir(work):
            model = prepare("NMACDR", target, source_dataset=source).trainer.model
        model.factorise(model.source, "source_lambdas")
        vectors = model.source.tables[0][:, 1:]
        users = vectors.any(dim=1).nonzero().squeeze(1)
        inputs = vectors, users[torch.randperm(len(users))[:QUERIES]], NEIGHBOURS
        print_row(
            source, f"{len(users):,}", recall(lsh_neighbours(*inputs, seed=0), exact_neighbours(*inputs))
        )


def time_searches(sizes: list[int], threads: int, work: Path) -> None:
    print(f"\nGaussian vectors of 10 numbers, threads: {threads}\n")
    print_header("Users", "Search", "Seconds for all, extrapolated", "Against exact", "Recall@10", "Peak GB")
    for size in sizes:
        exact = None
        for search in ("exact", "lsh"):
            cost = run_python(
                [str(FOLDER / "search_timer.py"), search, str(size), str(QUERIES)], work, threads
            )
            run = json.loads((work / "search.json").read_text())
            exact = exact or run
            share = recall(torch.tensor(run["found"]), torch.tensor(exact["found"]))
            times = f"{run['seconds']:.1f}", f"{run['seconds'] / exact['seconds']:.2f}"
            print_row(f"{size:,}", search, *times, share, f"{cost.gigabytes:.2f}")


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--users", nargs="+", type=int, default=[20_000, 200_000, 1_000_000])
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    with TemporaryDirectory() as work:
        recall_on_learnt_vectors(options.data, Path(work))
        time_searches(options.users, options.threads, Path(work))


if __name__ == "__main__":
    main()
