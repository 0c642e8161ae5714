"""RecBole's own evaluation, for the plugin's models: each is tested as a stock model of its family is."""

from typing import Any, ClassVar

from recbole_ext.common.errors import SettingError
from recbole_ext.data.datasets.cross_domain import CrossDomainDataset, Domain, source_config
from recbole_ext.data.datasets.next_item import NextItemDataset
from recbole_ext.data.datasets.split_events import SplitEvents
from recbole_ext.data.datasets.split_sequences import SplitSequences
from recbole_ext.data.datasets.stock_rows import StockRows
from recbole_ext.data.files import atomic, listed
from recbole_ext.data.loaders.rating import RatingTrainLoader
from recbole_ext.data.loaders.sampling import is_sampled, modes_in
from recbole_ext.models.blend.choice import asks_for_blend, declared_by
from recbole_ext.models.rating_model import RatingBase
from recbole_ext.protocols import domains, metrics
from recbole_ext.protocols.base import Task
from recbole_ext.protocols.draft import Draft

from recbole.config import Config
from recbole.utils import ModelType


class AsStock(Task):
    """The settings of the data and of the test are those that the stock model would get."""

    stock_model: ClassVar[str]
    family: ClassVar[ModelType]

    def properties(self) -> dict[str, Any]:
        return {"time_unit": "auto"}

    def adapt(self, draft: Draft) -> None:
        super().adapt(draft)
        settings = draft.settings
        if len(set(map(metrics.is_of_rankings, metrics.metrics_of(settings)))) > 1:
            raise SettingError(
                "RecBole's own evaluation cannot mix ranking metrics with others. Keep one kind in metrics, "
                "or use a protocol that scores ratings and rankings, such as rating-temporal."
            )
        draft.switch_off("save_dataset", "save_dataloaders")
        if issubclass(draft.model, RatingBase):
            settings["RATING_FIELD"] = settings["RATING_FIELD"] or "rating"
            draft.refuse_as_features(settings["RATING_FIELD"], settings["TIME_FIELD"])
        if settings["eval_step"] > 0:
            if "valid_metric" not in draft.user:
                metrics.choose_valid_metric(settings)
            metrics.check_cut_off(settings)

    def reads_ratings(self, config: Config) -> bool:
        return False


class _OfRows(AsStock):
    by_time: ClassVar[bool] = False
    holds_out_items: ClassVar[bool] = False
    has_own_split: ClassVar[bool] = False

    def adapt(self, draft: Draft) -> None:
        super().adapt(draft)
        draft.switch_off("transform")

    def check_parts(self, train: Any, valid: Any, test: Any) -> None:
        pass

    def fits_ratings(self, model: type) -> bool:
        return not self.only_ranks

    def dataset_classes(self, config: Config) -> list[type | None]:
        return [getattr(config.model_class, "dataset_class", None), StockRows]

    def train_loader(self, config: Config) -> type:
        return RatingTrainLoader


class AsBPR(_OfRows):
    stock_model, family = "BPR", ModelType.GENERAL
    only_ranks = True

    def adapt(self, draft: Draft) -> None:
        super().adapt(draft)
        settings, name = draft.settings, draft.model.__name__
        if "labeled" in modes_in(settings["eval_args"]):
            raise SettingError(
                "The mode of eval_args is labeled, which ranks nothing. Use the mode full, or name metrics "
                "of clicks, such as AUC."
            )
        if _ranks_by_ratings(draft.model, settings) and not settings["threshold"]:
            draft.load(settings["RATING_FIELD"], f"{name}, which ranks by its predicted ratings here,")
            draft.reserve_fields(settings["RATING_FIELD"])
        draft.note_own_negatives()

    def reads_ratings(self, config: Config) -> bool:
        return _ranks_by_ratings(config.model_class, config.final_config_dict)


class AsEMCDR(AsBPR):
    """As in RecBole-CDR, the target is split and ranked as if it were alone, and all the source is read."""

    stock_model = "EMCDR"

    def read_domains(self, draft: Draft) -> None:
        if not domains.names_a_source(draft.user):
            raise SettingError(
                f"{draft.model.__name__} needs a source domain beside the target {draft.dataset!r}. Pass "
                "--source_dataset=NAME, or put a source_domain block in a config file."
                + " For a demonstration with no source, use --protocol=cold-user."
                * (draft.dataset == "ml-100k")
            )
        domains.resolve(draft)
        domains.refuse_held_out_share(draft)
        draft.settings["source_domain"]["threshold"] = None

    def adapt(self, draft: Draft) -> None:
        if not all(map(metrics.is_of_rankings, metrics.metrics_of(draft.settings))):
            raise SettingError(
                f"Under RecBole's own evaluation, {draft.model.__name__} only ranks. Name ranking metrics "
                "such as NDCG, or use --protocol=cold-user to score its ratings."
            )
        super().adapt(draft)

    def domain_configs(self, config: Config) -> list[Config]:
        return [config, source_config(config)]

    def dataset_classes(self, config: Config) -> list[type | None]:
        is_source = getattr(config, "is_source", False)
        return [Domain] if is_source else [*super().dataset_classes(config), CrossDomainDataset]


class AsFM(_OfRows):
    stock_model, family = "FM", ModelType.CONTEXT

    def properties(self) -> dict[str, Any]:
        """A saved model's lists are then ordered by the chance of a click."""
        return super().properties() | {"list_readout": False}

    def adapt(self, draft: Draft) -> None:
        super().adapt(draft)
        settings, name = draft.settings, draft.model.__name__
        if settings["list_readout"] or asks_for_blend(draft.model, settings):
            raise SettingError(
                f"{name} predicts clicks in this run, and list_readout and blend are for rankings. "
                "Leave them out, or name ranking metrics such as NDCG."
            )
        if (settings["train_neg_sample_args"] or {"distribution": None}).get("distribution", True):
            raise SettingError(
                f"{name} learns clicks from labels, and not from sampled negatives. Set "
                "train_neg_sample_args to ~ and give a threshold or labels, or name ranking metrics."
            )
        eval_args = settings["eval_args"]
        if "full" in (modes_in(eval_args) or ["full"]):
            raise SettingError(
                f"metrics has {metrics.metrics_of(settings)[0]}, which needs mode: labeled in eval_args. "
                "Set that, or name ranking metrics such as NDCG."
            )
        for field in settings["threshold"] or ():
            draft.load(field, "threshold")


class AsSASRec(AsStock):
    stock_model, family = "SASRec", ModelType.SEQUENTIAL

    def adapt(self, draft: Draft) -> None:
        settings, name = draft.settings, draft.model.__name__
        if "order" not in (draft.user.get("eval_args") or {}):
            # RecBole would fill in a random order, and then refuse it.
            settings["eval_args"] = draft.defaults["eval_args"] | settings["eval_args"]
        ranks = any(map(metrics.is_of_rankings, metrics.metrics_of(settings)))
        if "labeled" in modes_in(settings["eval_args"]) or not (ranks or is_sampled(settings["eval_args"])):
            raise SettingError(
                f"Under RecBole's own evaluation, {name} ranks next items, and cannot score labels. Name "
                "ranking metrics such as NDCG with the mode full, or choose a model of clicks, such as TAMMF."
                + " To score its ratings, use --protocol=rating-temporal."
                * issubclass(draft.model, RatingBase)
            )
        if settings["eval_args"]["order"] != "TO":
            raise SettingError(
                f"{name} reads histories, so its rows must be split in the order of time. Set order: TO in "
                "eval_args, as in {'split': {'LS': 'valid_and_test'}, 'order': 'TO'}."
            )
        super().adapt(draft)
        draft.require_times()
        draft.fit_batches()
        draft.switch_off("transform")
        draft.note_own_negatives()
        if not hasattr(draft.model, "input_type"):
            # RecBole would refuse it beside a softmax loss.
            settings["train_neg_sample_args"] = None
        draft.reserve_fields(settings["TIME_FIELD"])
        self._choose_columns(draft)

    def _choose_columns(self, draft: Draft) -> None:
        settings = draft.settings
        draft.load_ids()
        if not settings["benchmark_filename"]:
            draft.load(settings["TIME_FIELD"], f"{draft.model.__name__}, which orders histories by time,")
        rating = settings["RATING_FIELD"]
        is_free = settings.get(listed.LISTED) is None and issubclass(draft.model, RatingBase)
        if is_free and draft.files_have(rating):
            draft.load(rating, draft.model.__name__)

    def dataset_classes(self, config: Config) -> list[type | None]:
        if not config["benchmark_filename"]:
            return [NextItemDataset]
        return [SplitEvents if atomic.has_split_events(config) else SplitSequences]


STOCK_TASKS = {task.stock_model: task for task in (AsBPR, AsEMCDR, AsFM, AsSASRec)}


def _ranks_by_ratings(model: type, settings: dict[str, Any]) -> bool:
    """A paper's model has a head or a blend, unless both are switched off."""
    has_lists = "list_readout" in declared_by(model)
    return not (has_lists and (settings["list_readout"] or asks_for_blend(model, settings)))
