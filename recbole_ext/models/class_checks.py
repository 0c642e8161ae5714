"""What a user's model class must have before anything is run with it."""

from collections.abc import Iterable

from recbole_ext.common.errors import SettingError
from recbole_ext.models import properties
from recbole_ext.models.rating_model import RatingBase, SolvedRatingModel
from recbole_ext.models.window_model import WindowModel

from recbole.model.abstract_recommender import AbstractRecommender


def check_class(model: type, taken: Iterable[str]) -> None:
    if not (isinstance(model, type) and issubclass(model, AbstractRecommender) and hasattr(model, "type")):
        raise SettingError(
            f"{getattr(model, '__name__', type(model).__name__)} is not a model class. Give a class "
            "that extends recbole_ext.WindowModel, recbole_ext.RatingModel or a base class of RecBole's, "
            "such as GeneralRecommender."
        )
    name = model.__name__
    for other in taken:
        if other.lower() == name.lower():
            raise SettingError(
                f"The name {name} is taken by the built-in model {other}. Rename your class, say to My{name}."
            )
    for key in ("defaults", *properties.SECTIONS):
        if not isinstance(getattr(model, key, {}), dict):
            raise SettingError(f"{name}.{key} must be a dict, with the name of a setting as each key.")
    if method := _missing_method(model):
        raise SettingError(f"{name} has no method {method}. Define it in the class.")


def _missing_method(model: type) -> str | None:
    def lacks(method: str, base: type = AbstractRecommender) -> bool:
        return getattr(model, method) is getattr(base, method)

    if issubclass(model, WindowModel):
        return "encode(self, items, times)" if lacks("encode", WindowModel) else None
    if lacks("calculate_loss") and not issubclass(model, SolvedRatingModel):
        return "calculate_loss(self, interaction)"
    is_needed = issubclass(model, RatingBase) or lacks("full_sort_predict")
    return "predict(self, interaction)" if is_needed and lacks("predict") else None
