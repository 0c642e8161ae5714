"""A target domain's ratings, with those of a source domain whose users have the same raw ids."""

from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from recbole_ext.common.errors import DataError
from recbole_ext.data.datasets.rating import RatingDataset
from recbole_ext.data.datasets.rows import is_among
from recbole_ext.data.files import atomic
from recbole_ext.data.files.atomic_rows import read_named
from recbole_ext.data.files.listed import LISTED

from recbole.config import Config

_DEMONSTRATION_GENRE = "Drama"
_IDS_SHOWN = 3


class Domain(RatingDataset):
    """One domain's rows, after its own filters."""

    is_target = False

    @property
    def keeps_file_order(self) -> bool:
        return bool(self.config["protocol"]) or not self.is_target

    def _load_inter_feat(self, token: str, dataset_path: str) -> None:
        super()._load_inter_feat(token, dataset_path)
        if self.config["source_domain"]["dataset"] is None:
            types = {self.iid_field: "token", "class": "token_seq"}
            films = read_named(Path(dataset_path) / f"{token}.item", self.config, types)
            of_genre = films[self.iid_field][films["class"].str.contains(_DEMONSTRATION_GENRE)]
            kept = self.inter_feat[self.iid_field].isin(of_genre) == self.is_target
            self.inter_feat = self.inter_feat[kept].reset_index(drop=True)

    def _reset_index(self) -> None:
        if any(getattr(self, name).empty for name in self.feat_name_list):
            role = "target" if self.is_target else "source"
            raise DataError(
                f"The filters leave nothing of the {role} domain {self.dataset_name}. Loosen them."
            )
        super()._reset_index()

    def raw_ids(self, field: str) -> np.ndarray:
        """The id of each row, as the file has it."""
        return self.field2id_token[field][np.asarray(self.inter_feat[field])]

    def summary(self) -> str:
        rows, ratings = self.inter_feat, self.inter_feat.get(self.rating_field)
        users, items = (rows[field].nunique() for field in (self.uid_field, self.iid_field))
        kind = "events" if ratings is None else f"ratings from {ratings.min():g} to {ratings.max():g}"
        return f"{self.dataset_name}: {users:,} users, {items:,} items, {len(rows):,} {kind}"


class CrossDomainDataset(Domain):
    """The rows are the target's. The users are those of both domains.

    `source` numbers its own items, and `source_users` has the user of each of its rows in our numbering.
    """

    is_target = True
    source: Domain
    source_users: torch.Tensor

    def _remap_ID_all(self) -> None:
        super()._remap_ID_all()
        self.source = Domain(source_config(self.config))
        # Number 0 is RecBole's padding, whose name a real user may have too.
        padding, *own = self.field2id_token[self.uid_field].tolist()
        of_source_row, numbers = pd.factorize(self.source.inter_feat[self.source.uid_field].to_numpy())
        users, in_source = pd.Index(own), self.source.field2id_token[self.source.uid_field][numbers]
        users = users.append(pd.Index(in_source).difference(users, sort=False))
        self.field2id_token[self.uid_field] = np.array([padding, *users])
        self.field2token_id[self.uid_field] = {user: number for number, user in enumerate([padding, *users])}
        self.source_users = torch.from_numpy(1 + users.get_indexer(in_source)[of_source_row])
        self._report_overlap()
        self._refuse_common_rows()
        self.source._supply_ratings()
        self.source._change_feat_format()

    def shared_users(self) -> torch.Tensor:
        users = torch.tensor(np.asarray(self.inter_feat[self.uid_field])).bincount().nonzero().squeeze(1)
        return users[is_among(users, self.source_users)]

    def _report_overlap(self) -> None:
        shared = len(self.shared_users())
        if not shared:
            source, target = (
                ", ".join(map(repr, pd.unique(side.raw_ids(side.uid_field))[:_IDS_SHOWN].tolist()))
                for side in (self.source, self)
            )
            raise DataError(
                f"No user is in both domains. The source {self.source.dataset_name} has ids like {source}, "
                f"and the target {self.dataset_name} like {target}. Users are matched by their exact id, "
                "after each domain's filters: make the ids agree, or check USER_ID_FIELD."
            )
        if self.config["source_domain"]["dataset"] is None:
            self.logger.warning(
                f"No source domain is named, so this is only a demonstration: the {_DEMONSTRATION_GENRE} "
                f"films of {self.dataset_name} are the target, and all its other films are the source."
            )
        self.logger.info(f"Source domain {self.source.summary()}")
        self.logger.info(f"Target domain {self.summary()}")
        self.logger.info(f"Users in both domains: {shared:,}")

    def _refuse_common_rows(self) -> None:
        """One file may hold both domains, but then an id is the same item in both."""
        if Path(self.dataset_path).samefile(self.source.dataset_path):
            source, target = (set(side.raw_ids(side.iid_field)) for side in (self.source, self))
            if common := source & target:
                raise DataError(
                    f"Both domains are read from {self.dataset_path}, and {len(common)} items are in both, "
                    "so the source would give the held-out ratings away. Name another source, or keep the "
                    "items apart with val_interval in source_domain and target_domain."
                )


def source_config(config: Config) -> Config:
    source = copy(config)
    source.is_source = True
    source.final_config_dict = {**config.final_config_dict, LISTED: None, **config["source_domain"]}
    source["linked_items_only"] = None
    source["dataset"] = source["dataset"] or config["dataset"]
    source["data_path"] = str(atomic.folder_of(source["dataset"], source["data_path"]))
    return source
