"""The protocols that rank each user's next item."""

from recbole_ext.common.errors import SettingError
from recbole_ext.data.datasets.next_item import NextItemDataset
from recbole_ext.data.loaders.next_item import NextItemLoader
from recbole_ext.data.loaders.sampling import modes_in
from recbole_ext.models import registry
from recbole_ext.protocols import metrics
from recbole_ext.protocols.base import Task
from recbole_ext.protocols.draft import Draft

from recbole.config import Config


class NextItem(Task):
    name = "next-item"
    baselines = ("Pop",)

    def check_model(self, model: type) -> None:
        if not registry.ranks_items(model):
            raise SettingError(
                f"{model.__name__} cannot rank next items, as the protocol {self.name!r} asks. Leave the "
                "protocol out, or choose a sequential or general model, such as ITFR, SASRec or Pop."
            )

    def adapt(self, draft: Draft) -> None:
        self.refuse_relevant_rating(draft)
        self.fit_to_histories(draft)
        for metric in metrics.metrics_of(draft.settings):
            if not metrics.is_of_rankings(metric):
                raise SettingError(
                    f"The protocol {self.name!r} scores rankings, so metrics cannot hold {metric!r}. "
                    "Leave out metrics and valid_metric, or choose from Recall, NDCG, MRR, Hit and the like."
                )
        if self.negatives and "full" in modes_in(draft.user.get("eval_args")):
            raise SettingError(
                f"The protocol {self.name!r} ranks a sample, but the mode of eval_args is full. "
                "Leave out the mode, or use --protocol=next-item."
            )
        draft.check_split()
        if draft.settings["eval_step"] > 0:
            metrics.check_cut_off(draft.settings)

    def dataset_classes(self, config: Config) -> list[type | None]:
        return [NextItemDataset]

    def eval_loader(self, config: Config) -> type:
        return NextItemLoader


class NextItem100(NextItem):
    name = "next-item-100"
    negatives = 100
