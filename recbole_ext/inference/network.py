"""The PyTorch side of a saved model. It is built only when something needs it."""

import time
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch

from recbole_ext.data.sources.values import as_text
from recbole_ext.inference import export
from recbole_ext.inference.explanation import Explanation
from recbole_ext.inference.network_scoring import NetworkScoring
from recbole_ext.inference.pairs import Pairs
from recbole_ext.models.recbole_serving import scorer_for
from recbole_ext.models.serving import Scorer
from recbole_ext.runtime.compiled import compiled_data
from recbole_ext.runtime.folder import COMPILED
from recbole_ext.runtime.model import ModelData
from recbole_ext.runtime.rows import Row
from recbole_ext.runtime.tables import records
from recbole_ext.training import model_folder, saved_model
from recbole_ext.training.answers import check_answers
from recbole_ext.training.describing import described
from recbole_ext.training.model_folder import Contents, arrays_of
from recbole_ext.training.settling import settled


class Network:
    def __init__(self, contents: Contents, scorer: Scorer | None = None) -> None:
        self.scorer = scorer or scorer_for(*saved_model.build(contents))
        # The model has the same weights, and they need not be in memory twice.
        self.contents = Contents(
            contents.manifest, contents.tensors | saved_model.weights_of(self.scorer.model)
        )

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        contents, model, data = saved_model.restore(folder)
        check_answers(scorer := scorer_for(model, data), contents, f"The saved model in {folder}")
        return cls(contents, scorer)

    @classmethod
    def of_compiled(cls, data: ModelData) -> Self:
        contents = Contents(
            data.manifest, {name: torch.from_numpy(each) for name, each in data.arrays.items()}
        )
        saved_model.check_registered(contents, "This")
        return cls(contents)

    @classmethod
    def unpickled(cls, manifest: dict[str, Any], tensors: bytes) -> Self:
        contents = model_folder.current(manifest, safetensors.torch.load(tensors), time.time())
        saved_model.check_registered(contents, "The pickled model")
        check_answers((network := cls(contents)).scorer, contents, "The pickled model")
        return network

    def pickled(self) -> bytes:
        return safetensors.torch.save(saved_model.clone_contiguous(self.contents).tensors)

    @cached_property
    def data(self) -> ModelData:
        if COMPILED in self.contents.manifest:
            return compiled_data(self.contents.manifest, arrays_of(self.contents))
        return described(self.scorer, self.contents)

    @cached_property
    def _pairs(self) -> Pairs:
        return Pairs(self.scorer)

    @cached_property
    def as_tested(self) -> NetworkScoring:
        return NetworkScoring(self.scorer, self._pairs.untested_ends)

    @cached_property
    def served(self) -> NetworkScoring:
        return NetworkScoring(settled(self.scorer, self.contents))

    def predict(self, rows: list[Row]) -> np.ndarray:
        predictions = torch.empty(len(rows))
        for places, asked, scorer in self._pairs.rows_for(rows, self.served.scorer):
            predictions[places] = scorer.predict(asked).float()
        return predictions.double().numpy()

    def export(self, out: Path) -> None:
        export.export(self.served.scorer, torch.from_numpy(self.data.catalogue), out)

    def explain(self, user: Any, item: Any) -> Explanation:
        pair = self.data.intake.pairs(records([{"user_id": user, "item_id": item}], "frame"))
        ((_, row, asked),) = self._pairs.rows_for(pair, self.served.scorer)
        with (self.as_tested if asked is self.scorer else self.served).twins.borrowed() as scorer:
            tables, notes, draw = scorer.weights(row)
            score = scorer.predict(row).item()
        about = scorer.items.columns(row[scorer.dataset.iid_field])
        title = about["title"][0] if "title" in about else None
        label = self.data.traits.label
        return Explanation(label, as_text(user), about["item_id"][0], title, score, tables, notes, draw)
