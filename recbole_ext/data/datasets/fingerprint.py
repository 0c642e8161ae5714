"""A short hash that is equal for two runs when each part of their splits holds the same rows."""

from collections.abc import Sequence
from hashlib import blake2b, sha256
from pathlib import Path
from typing import Any

import numpy as np

from recbole_ext.common.errors import DataError

from recbole.config import Config
from recbole.data.dataset import Dataset


def split_fingerprint(parts: Sequence[Dataset | None]) -> str:
    """Rows count by their raw user and item ids. Their order and RecBole's numbering do not count."""
    some_part = next(part for part in parts if part is not None)
    fields = [field for field in (some_part.uid_field, some_part.iid_field) if field in some_part.inter_feat]
    hashes = [np.unique(_hash_ids(some_part.field2id_token[field]), return_inverse=True) for field in fields]
    sizes = [len(distinct) for distinct, _ in hashes]
    digest = sha256()
    for part in parts:
        table: Any = () if part is None else getattr(part, "split_rows", part.inter_feat)
        digest.update(f"{len(table)} rows".encode())
        if len(table) and fields:
            # Rows are sorted by their hashes, the last field's first. One small key sorts fastest.
            ranks = [rank[table[field].numpy()] for field, (_, rank) in zip(fields, hashes, strict=True)]
            keys = np.sort(np.ravel_multi_index(ranks, sizes, order="F"))
            for (distinct, _), rank in zip(hashes, np.unravel_index(keys, sizes, order="F"), strict=True):
                digest.update(distinct[rank].tobytes())
    return digest.hexdigest()[:16]


def data_identity(parts: Sequence[Dataset]) -> str:
    """What a checkpoint's weights depend on: the split, and also which number each id was given."""
    digest = sha256(split_fingerprint(parts).encode())
    for field in (parts[0].uid_field, parts[0].iid_field):
        digest.update(_hash_ids(parts[0].field2id_token[field]).tobytes())
    if source := getattr(parts[0], "source", None):
        # A model reads its histories from the source's rows, so their values and their order count too.
        digest.update(data_identity([source]).encode())
        for field in (source.uid_field, source.iid_field, *source.exact_fields):
            if field in source.inter_feat:
                digest.update(source.inter_feat[field].numpy().tobytes())
    return digest.hexdigest()[:16]


def check_same_data(saved: Config, identity: str) -> None:
    """Refuse a checkpoint's config if its weights were fitted to other rows than those of `identity`."""
    if getattr(saved, "fitted_to", identity) != identity:
        # Such a run kept the copies, and the rows that say no.
        setting = ", with clean_rows=False" if saved["protocol"] and not saved["clean_rows"] else ""
        raise DataError(
            f"The checkpoint was trained on another split of {saved['dataset']}, so its training rows could "
            f"now be test rows. Restore the files in {saved['data_path']} and use its seed ({saved['seed']}) "
            f"and data settings{setting}, or train again."
        )


def _hash_ids(raw_ids: np.ndarray) -> np.ndarray:
    return np.frombuffer(b"".join(blake2b(raw.encode(), digest_size=8).digest() for raw in raw_ids), "<u8")


def id_numbering(dataset: Dataset) -> dict[str, str]:
    """For each field of tokens, a hash of which number each token has."""
    return {
        field: sha256("\0".join(map(str, tokens)).encode(errors="replace")).hexdigest()[:16]
        for field, tokens in dataset.field2id_token.items()
    }


def check_same_ids(saved: Config, numbering: dict[str, str]) -> None:
    """Refuse a checkpoint's config if its weights' rows stand for other ids than those of `numbering`."""
    fitted = getattr(saved, "fitted_ids", {})
    for field in (field for field in numbering if fitted.get(field, numbering[field]) != numbering[field]):
        raise DataError(
            f"The checkpoint was trained on other values of {field} in {saved['dataset']}, or on another "
            f"order of them, so it would mix them up. Restore the files in {saved['data_path']} and its "
            "data settings, or train again."
        )


def file_stamp(config: Config) -> list[tuple[str, int, int]]:
    """It changes whenever a file of the data set is written."""
    folder, prefix = Path(config["data_path"]), f"{config['dataset']}."
    files = (path for path in folder.glob("*") if path.name.startswith(prefix))
    return sorted((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files)
