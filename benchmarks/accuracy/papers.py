"""Runs `recbole-ext reproduce` on the data sets that we have, and keeps its tables for docs/results.md."""

import shutil
from contextlib import chdir
from pathlib import Path

from benchmarks.accuracy import paper_results, results_page
from benchmarks.common import parser_with_data, stage
from recbole_ext.cli import main
from recbole_ext.common import shipped

_VECTORS = "glove/glove.6B.50d.10k.txt.gz"


def reproduce(paper: str, data: Path, flags: list[str]) -> None:
    for name in paper_results.DATASETS[paper]:
        settings = shipped.read("dataset", name)
        for domain in [settings[key]["dataset"] for key in settings if key.endswith("_domain")] or [name]:
            stage(data, domain, Path())
    shutil.copyfile(data / _VECTORS, paper_results.VECTORS)
    if main([*paper_results.arguments_of(paper), *flags]):
        raise SystemExit(1)
    paper_results.keep(paper, Path("reproduction", paper))


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("work", type=Path, help="folder for the runs; the same one lets a stopped call go on")
    parser.add_argument("--papers", nargs="*", default=list(paper_results.DATASETS))
    options, flags = parser.parse_known_args()
    data = options.data.absolute()
    options.work.mkdir(parents=True, exist_ok=True)
    with chdir(options.work):
        for paper in options.papers:
            reproduce(paper, data, flags)
    results_page.write()
