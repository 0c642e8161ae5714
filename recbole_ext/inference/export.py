"""Users' and items' vectors, for a search index."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from pyarrow import parquet
from torch import Tensor

from recbole_ext.common.errors import SettingError
from recbole_ext.common.files import filling
from recbole_ext.models.blend.choice import label_of
from recbole_ext.models.serving import Scorer

FORMAT_VERSION = 1

_USERS_AT_ONCE, _USERS_CHECKED = 1024, 16


def export(scorer: Scorer, catalogue: Tensor, folder: Path) -> None:
    data, vectors = scorer.dataset, scorer.item_vectors()
    if vectors is None or not _give_the_scores(scorer, vectors):
        raise SettingError(
            f"This {label_of(data.config)} model has no vectors whose dot products give its order, so a "
            "search index would give other lists. Write them with `recommend --all_users --out`, use serve, "
            "or export a model such as BPR, LightGCN, SASRec or BiasedMF."
        )
    users = torch.from_numpy(scorer.users.present)
    of_users = [
        scorer.user_vectors(scorer.rows(some, data.starts[some + 1], False))
        for some in users.split(_USERS_AT_ONCE)
    ]
    with filling(folder, last="items.parquet") as draft:
        _write(draft / "users.parquet", scorer.users.raw[users.numpy()], torch.cat(of_users))
        _write(draft / "items.parquet", scorer.items.raw[catalogue.numpy()], vectors[catalogue])


def _give_the_scores(scorer: Scorer, vectors: Tensor) -> bool:
    """A model may have vectors, and yet score in a way of its own."""
    data = scorer.dataset
    users = torch.linspace(1, data.user_num - 1, _USERS_CHECKED).long().unique()
    rows = scorer.rows(users, data.starts[users + 1], False)
    scores = scorer.relevance(rows)[:, 1:].float()
    try:
        products = (scorer.user_vectors(rows) @ vectors.T)[:, 1:]
        return torch.allclose(products, scores, rtol=0, atol=1e-4 * float(scores.abs().max()))
    except (TypeError, RuntimeError, AttributeError, IndexError):
        return False


def _write(path: Path, ids: np.ndarray, vectors: Tensor) -> None:
    lists = pa.FixedSizeListArray.from_arrays(vectors.float().contiguous().numpy().ravel(), vectors.shape[1])
    table = pa.table({"id": pa.array(ids, pa.string()), "vector": lists})
    parquet.write_table(table.replace_schema_metadata({"format_version": str(FORMAT_VERSION)}), path)
