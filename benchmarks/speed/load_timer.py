"""Writes the seconds that loading and splitting take, for one model."""

import sys
from pathlib import Path
from time import perf_counter

import recbole_ext  # noqa: F401

from recbole.config import Config
from recbole.data import create_dataset, data_preparation

_, model, window, protocol = sys.argv
del sys.argv[1:]  # RecBole's Config would read them.
columns = {"inter": ["user_id", "item_id", "timestamp"]}
settings = {"MAX_ITEM_LIST_LENGTH": int(window), "protocol": protocol, "load_col": columns}
config = Config(model, "ml-1m", config_dict=settings)
start = perf_counter()
data_preparation(config, create_dataset(config))
Path("seconds").write_text(str(perf_counter() - start))
