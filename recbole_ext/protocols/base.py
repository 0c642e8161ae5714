"""What a protocol decides, and what holds when there is none."""

from typing import Any, ClassVar

from recbole_ext.common import shipped
from recbole_ext.common.errors import SettingError
from recbole_ext.data.datasets.next_item import NextItemDataset
from recbole_ext.data.datasets.presplit import PresplitSequences
from recbole_ext.data.datasets.rows import is_sequential
from recbole_ext.data.files import atomic
from recbole_ext.data.loaders.window import WindowLoader
from recbole_ext.models.blend.choice import asks_for_blend
from recbole_ext.models.rating_model import RatingBase
from recbole_ext.protocols import domains, metrics
from recbole_ext.protocols.draft import Draft

from recbole.config import Config


class Task:
    """With no protocol, the split and the scoring are RecBole's. A protocol overrides what differs."""

    name: ClassVar[str | None] = None
    # The simple models that `compare` adds.
    baselines: ClassVar[tuple[str, ...]] = ()
    # How many sampled items a target is ranked against. 0 stands for every unseen item.
    negatives: ClassVar[int] = 0
    needs_ratings: ClassVar[bool] = False
    # Whether every model's data set has the file's ratings.
    loads_ratings: ClassVar[bool] = False
    # If so, `predict` gives the score that ranks, and NeuMF trains as a ranker.
    only_ranks: ClassVar[bool] = False
    ranks_only_known_users: ClassVar[bool] = False
    # Whether many candidates first appear after the training rows end.
    meets_new_items: ClassVar[bool] = False

    def properties(self) -> dict[str, Any]:
        return shipped.read("protocol", str(self.name))

    def check_model(self, model: type) -> None:
        if issubclass(model, RatingBase):
            raise SettingError(
                f"{model.__name__} predicts ratings, which RecBole cannot score without a protocol. "
                "Leave the protocol as it is, and set eval_args if you want another split."
            )

    def read_domains(self, draft: Draft) -> None:
        domains.check_unused(draft)

    def adapt(self, draft: Draft) -> None:
        """Change the draft's settings to what the run can do, or say why it cannot be done."""
        self.refuse_relevant_rating(draft)
        if draft.settings.get("exclude_seen") is not None:
            raise SettingError("exclude_seen needs a protocol. Name one, such as next-item, or leave it out.")
        if draft.settings.get("clean_rows"):
            raise SettingError("clean_rows needs a protocol. Name one, such as top-n, or leave it out.")
        if draft.settings.get("all_positions"):
            self.fit_to_histories(draft)
            if draft.user.get("eval_args", {}).get("order") == "TO":
                # RecBole does not merge these by key, and the rows must be the ones that it gives.
                draft.settings["eval_args"] = dict(draft.user["eval_args"])
            if draft.settings["eval_step"] > 0:
                metrics.check_cut_off(draft.settings)

    def refuse_relevant_rating(self, draft: Draft) -> None:
        if draft.settings.get("relevant_rating") is not None:
            raise SettingError(
                "relevant_rating needs a protocol that holds rows out, such as top-n. Leave it out."
            )

    def reads_ratings(self, config: Config) -> bool:
        return issubclass(config.model_class, RatingBase)

    def has_blend(self, config: Config) -> bool:
        return asks_for_blend(config.model_class, config.final_config_dict)

    def domain_configs(self, config: Config) -> list[Config]:
        """A config for each data set that a run reads."""
        return [config]

    def dataset_classes(self, config: Config) -> list[type | None]:
        """The classes that the run's data set builds on."""
        if config["all_positions"]:
            return [NextItemDataset]
        return [PresplitSequences] if is_sequential(config) and atomic.has_split_events(config) else []

    def train_loader(self, config: Config) -> type | None:
        """None leaves the choice to RecBole, as in `eval_loader`."""
        return WindowLoader if config["all_positions"] else None

    def eval_loader(self, config: Config) -> type | None:
        return None

    def fit_to_histories(self, draft: Draft) -> None:
        settings = draft.settings
        if settings["benchmark_filename"]:
            raise SettingError(
                f"Files that are already split cannot be used {draft.context}. "
                "If they are split by time and have ratings, use --protocol=rating-temporal. Otherwise join "
                "them into one .inter file with timestamps, and leave out benchmark_filename."
            )
        draft.require_times()
        switched_off = ["save_dataset", "save_dataloaders", *draft.fit_batches()]
        exact = [settings["TIME_FIELD"]]
        if issubclass(draft.model, RatingBase):
            draft.require_ratings()
            switched_off.append("threshold")
            exact.append(settings["RATING_FIELD"])
        draft.switch_off(*switched_off)
        draft.reserve_fields(*exact)

        columns = settings["load_col"]
        if columns is None or columns.get("inter") == "*":
            return
        listed = columns.get("inter") or []
        needed = [settings["USER_ID_FIELD"], settings["ITEM_ID_FIELD"], *exact]
        if "inter" not in (draft.user.get("load_col") or {}):
            # RecBole's default names these two, whatever the fields are called.
            listed = [field for field in listed if field not in ("user_id", "item_id")]
            if self.name and asks_for_blend(draft.model, settings) and settings["RATING_FIELD"]:
                needed.append(settings["RATING_FIELD"])
        columns["inter"] = list(dict.fromkeys([*needed, *listed]))
