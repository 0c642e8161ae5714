"""The rows of atomic files that say no, and codes for "not rated"."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from recbole_ext.common.errors import DataError
from recbole_ext.data.files import atomic
from recbole_ext.data.files.atomic_rows import read_named
from recbole_ext.data.sources.declined import refusing_place, role_of, unrated_codes

from recbole.config import Config
from recbole.data.dataset import Dataset


def read_fields(config: Config, fields: Collection[str]) -> pd.DataFrame:
    """These fields of all interaction files, whether or not the run loads them."""
    tables = []
    for path in atomic.interaction_files(config):
        types = atomic.read_header(path, config)
        names = [config["USER_ID_FIELD"], *(field for field in fields if field in types)]
        tables.append(read_named(path, config, {name: types[name] for name in names}))
    return pd.concat(tables, ignore_index=True).reindex(columns=list(fields))


def quantities(config: Config) -> pd.Series | float:
    """Those of the first field that is named like a count. NaN if there is none."""
    field = next((field for field, role in _roles(config).items() if role == "count"), None)
    return pd.to_numeric(read_fields(config, [field])[field], errors="coerce") if field else np.nan


def refusing_fields(config: Config, ratings: pd.Series | None) -> pd.Series:
    """By the number of each row that says no, the field that says it. `ratings` are those to be scored."""
    roles = _roles(config)
    # RecBole filters no files that are already split.
    own = set(() if config["benchmark_filename"] else config["val_interval"] or ())
    if ratings is not None or config["relevant_rating"] is not None:
        own.add(config["RATING_FIELD"])
    if roles.keys() <= own:
        return pd.Series(dtype=object)
    cells = read_fields(config, roles)
    numbers = cells.select_dtypes("float").columns
    cells[numbers] = np.sign(cells[numbers])
    is_rated = np.zeros(len(cells), bool)
    if ratings is not None and ratings.nunique() > 1:
        is_rated = ratings.notna().to_numpy()
        own |= {field for field in roles if "dislike" in field.lower()}

    def refusing(row: int) -> str | None:
        # A field that is the user's to handle cannot say no, but it can still say yes.
        said = [
            "" if pd.isna(cell) or (field in own and refusing_place([role], [cell]) is not None) else cell
            for (field, role), cell in zip(roles.items(), cells.iloc[row], strict=True)
        ]
        # A label may be made from the rating, so a rating outweighs it as another flag would.
        place = refusing_place([*roles.values(), "yes"], [*said, 1 if is_rated[row] else ""])
        return None if place is None else list(roles)[place]

    kinds = cells.groupby([*roles, is_rated], dropna=False, sort=False).ngroup().to_numpy()
    firsts = np.unique(kinds, return_index=True)[1]
    return pd.Series(np.array([refusing(row) for row in firsts], dtype=object)[kinds]).dropna()


def _roles(config: Config) -> dict[str, str]:
    ids = {config[key] for key in ("USER_ID_FIELD", "ITEM_ID_FIELD", "TIME_FIELD")}
    return {
        field: role
        for path in atomic.interaction_files(config)
        for field, kind in atomic.read_header(path, config).items()
        if field not in ids and not kind.endswith("_seq")
        if (role := role_of(field) or ("yes" if field == config["LABEL_FIELD"] else None))
    }


def _is_allowed(dataset: Dataset, code: float) -> bool:
    """Whether val_interval takes the code in on purpose. [1,inf) says nothing of the code 99."""
    asked = (dataset.config["val_interval"] or {}).get(dataset.config["RATING_FIELD"])
    return any(
        dataset._within_intervals(code, [(opening, low, high, closing)])
        and np.isfinite(high if code > 0 else low)
        for opening, low, high, closing in dataset._parse_intervals_str(asked) or ()
    )


def refuse_unrated_codes(dataset: Dataset, ratings: pd.Series) -> None:
    config, field = dataset.config, dataset.config["RATING_FIELD"]
    suspects = unrated_codes(ratings.value_counts().to_dict())
    codes = [code for code in suspects if not _is_allowed(dataset, code)]
    if not codes:
        return
    # Open where there is no code, because later rows may have ratings that these lack.
    low = f"{codes[0]:g}" if codes[0] <= 0 else "-inf"
    high = f"{codes[-1]:g}" if codes[-1] > 0 else "inf"
    real, whole = (
        f"--val_interval=\"{{'{field}':'{interval}'}}\""
        for interval in (f"({low},{high})", f"[{low},{high}]")
    )
    remedy = (
        "Remove those rows from the files, since val_interval does not filter files that are already split."
        if config["benchmark_filename"]
        else f"To leave those rows out, give {real}."
    )
    named = " or ".join(f"{code:g}" for code in codes)
    raise DataError(
        f'In {dataset.dataset_name}, the {field} {named} looks like a code for "not rated". {remedy} '
        f"If it is a real rating, give {whole}."
    )
