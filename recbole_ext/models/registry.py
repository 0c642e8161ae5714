"""Which models there are, and what each can do."""

import re
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from recbole_ext.models.bias import Bias
from recbole_ext.models.factorisation import LFM, PMF, BiasedMF
from recbole_ext.models.rating_model import RatingBase

import recbole
from recbole.utils import ModelType

RECBOLE_FOLDER = Path(recbole.__file__).parent
FAMILIES = {ModelType.SEQUENTIAL: "sequential", ModelType.CONTEXT: "context_aware"}

# Each folder beside this file is a paper's package, and names its models in MODELS.
_PAPERS = [
    f"{__package__}.{found.name}" for found in iter_modules([str(Path(__file__).parent)]) if found.ispkg
]
_OF_PAPERS = [model for paper in _PAPERS for model in import_module(paper).MODELS]
MODELS: dict[str, Any] = {model.__name__: model for model in (*_OF_PAPERS, Bias, PMF, BiasedMF, LFM)}


def recbole_model_names() -> list[str]:
    """Read from the source, because some of these models cannot be imported without further packages."""
    names = []
    for path in RECBOLE_FOLDER.glob("model/*_recommender/*.py"):
        names += re.findall(rf"^class ((?i:{path.stem}))\b", path.read_text("utf-8"), re.MULTILINE)
    return sorted(names)


def ranks_items(model: type) -> bool:
    """Whether it is trained to rank all items for a user."""
    return getattr(model, "type", None) in (ModelType.SEQUENTIAL, ModelType.GENERAL, ModelType.TRADITIONAL)


def predicts_ratings(model: type) -> bool:
    """Ours do, and so do RecBole's that fit a sigmoid to a label without reading the held-out rows."""
    if issubclass(model, RatingBase):
        return True
    return getattr(model, "type", None) == ModelType.CONTEXT or model.__name__ == "NeuMF"


def needs_source(model: type) -> bool:
    return getattr(model, "needs_source", False)
