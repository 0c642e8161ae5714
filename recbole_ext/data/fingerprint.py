"""A short hash that is equal for two runs when each part of their splits holds the same rows."""

from collections.abc import Sequence
from hashlib import blake2b, sha256

import numpy as np

from recbole.data.dataset import Dataset


def split_fingerprint(parts: Sequence[Dataset | None]) -> str:
    """Rows count by their raw user and item ids. Their order and RecBole's numbering do not count."""
    some_part = next(part for part in parts if part is not None)
    fields = [field for field in (some_part.uid_field, some_part.iid_field) if field in some_part.inter_feat]
    hashes = {field: _hash_ids(some_part.field2id_token[field]) for field in fields}
    digest = sha256()
    for part in parts:
        digest.update(f"{len(part or ())} rows".encode())
        if part and fields:
            rows = np.stack([hashes[field][part.inter_feat[field].numpy()] for field in fields])
            digest.update(rows[:, np.lexsort(rows)].tobytes(order="C"))
    return digest.hexdigest()[:16]


def _hash_ids(raw_ids: np.ndarray) -> np.ndarray:
    return np.frombuffer(b"".join(blake2b(raw.encode(), digest_size=8).digest() for raw in raw_ids), "<u8")
