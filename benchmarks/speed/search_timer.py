"""Times a neighbour search into search.json. Takes its name and the numbers of users and of queries."""

import json
import sys
from functools import partial
from pathlib import Path
from time import perf_counter

import torch

from recbole_ext.models.nmacdr.neighbours import Search, exact_neighbours, lsh_neighbours

SEARCHES: dict[str, Search] = {"exact": exact_neighbours, "lsh": partial(lsh_neighbours, seed=0)}


def main(name: str, users: int, queries: int) -> None:
    vectors = torch.randn(users, 10, generator=torch.Generator().manual_seed(0))
    seconds = []
    # One query costs little more than the index, which is built once however many follow.
    for count in (1, queries):
        start = perf_counter()
        found = SEARCHES[name](vectors, torch.arange(min(count, users)), 10)
        seconds.append(perf_counter() - start)
    total = seconds[0] + (seconds[1] - seconds[0]) * users / len(found)
    Path("search.json").write_text(json.dumps({"seconds": total, "found": found.tolist()}))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
