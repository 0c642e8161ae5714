"""RecBole's ML-100K with the films' plots that Kim, Park, Oh, Lee and Yu (2016) collected."""

from importlib.resources import files
from pathlib import Path

from recbole_ext.files import replacing
from recbole_ext.sources.tables import on_one_line, read_columns, write_atomic

_TYPES = {"item_id": "token", "plot": "token_seq"}


def convert(plots_file: Path, folder: Path) -> None:
    """Write the atomic files of the data set that `folder` is named after."""
    write_atomic(on_one_line(read_columns(plots_file, ",", list(_TYPES))), _TYPES, folder, "item")
    with replacing(folder / f"{folder.name}.inter") as draft:
        draft.write_bytes((files("recbole") / "dataset_example/ml-100k/ml-100k.inter").read_bytes())
