"""The format version of the plugin's checkpoints."""

from typing import Any

from recbole_ext.errors import DataError

from recbole.model.abstract_recommender import AbstractRecommender

CHECKPOINT_VERSION = 1


class VersionedModel(AbstractRecommender):
    def other_parameter(self) -> dict[str, Any]:
        return {**super().other_parameter(), "format_version": CHECKPOINT_VERSION}

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        values = dict(para or {})
        if values.pop("format_version", CHECKPOINT_VERSION) > CHECKPOINT_VERSION:
            raise DataError("This checkpoint was written by a newer recbole-ext. Upgrade to open it.")
        super().load_other_parameter(values)
        # `load_data_and_model` would hand back a model with its dropout on.
        self.eval()
