"""The rows that RecBole's knowledge-aware models get, for a model that reads no graph."""

from copy import copy
from typing import Any

from recbole.config import Config
from recbole.data.dataset import Dataset, KnowledgeBasedDataset
from recbole.model.abstract_recommender import KnowledgeRecommender
from recbole.utils import ModelType


class LinkedItems(Dataset):
    """Goes before the run's data set. After all other filters, it drops the items that the graph lacks."""

    goes_first = True
    inter_feat: Any

    def _data_filtering(self) -> None:
        super()._data_filtering()
        linked = KnowledgeBasedDataset(_with_graph(self.config)).item2entity
        is_linked = self.inter_feat[self.iid_field].isin(linked)
        if not is_linked.all():
            self.logger.warning(
                f"Left out {(~is_linked).sum():,} of the rows of {self.dataset_name}, whose items are not in "
                "the knowledge graph. RecBole leaves them out for its knowledge-aware models."
            )
        self.inter_feat = self.inter_feat[is_linked].reset_index(drop=True)


def _with_graph(config: Config) -> Config:
    head, relation, tail, entity, item = (
        config[f"{key}_ID_FIELD"] for key in ("HEAD_ENTITY", "RELATION", "TAIL_ENTITY", "ENTITY", "ITEM")
    )
    graph = {"kg": [head, relation, tail], "link": [item, entity]}
    plain = copy(config)
    plain.final_config_dict = config.final_config_dict | {
        **dict.fromkeys(("protocol", "all_positions", "tested_as", "linked_items_only")),
        "MODEL_TYPE": ModelType.KNOWLEDGE,
        "load_col": config["load_col"] and config["load_col"] | graph,
    }
    plain.model_class, plain["model"] = KnowledgeRecommender, KnowledgeRecommender.__name__
    return plain
