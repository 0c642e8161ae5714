"""The further fields of a caller's rows, as the model reads them."""

from collections.abc import Sequence

import pandas as pd
import torch
from torch import Tensor

from recbole_ext.common.errors import DataError
from recbole_ext.data.datasets.stored import StoredDataset
from recbole_ext.runtime.rows import Row

_TRANSFORMS = ("normalize_all", "normalize_field", "discretization")


def row_fields(data: StoredDataset, rows: Sequence[Row]) -> dict[str, Tensor]:
    """An unknown token counts as none."""
    config, separator, columns = data.config, data.config["seq_separator"], {}
    for field in (field for field in data.row_fields if any(field in row.fields for row in rows)):
        stored, texts = data.events[field], [row.fields.get(field, "") for row in rows]
        if not stored.is_floating_point():
            known, width = data.field2token_id.get(field, {}), stored[0].numel()
            split = (text.split(separator) if stored.dim() > 1 else [text] for text in texts)
            numbers = [([known.get(token, 0) for token in cell] + [0] * width)[:width] for cell in split]
            columns[field] = torch.tensor(numbers, dtype=torch.long).view(len(rows), *stored.shape[1:])
        elif field in (config["numerical_features"] or []):
            if stored.dim() > 2 or any(config[key] for key in _TRANSFORMS):
                raise DataError(
                    f"The run transformed the numbers of {field}, so they cannot be given here. "
                    "Drop that column."
                )
            values = torch.tensor(pd.to_numeric(pd.Series(texts), errors="coerce").to_numpy("float32"))
            columns[field] = torch.stack([values.nan_to_num(), values.isfinite().float()], dim=1)
    return columns
