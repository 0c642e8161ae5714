"""Which models there are, and what each can do."""

import re
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

from recbole_ext.models.context_aware.bias import Bias
from recbole_ext.models.context_aware.factorisation import LFM, PMF, BiasedMF
from recbole_ext.models.context_aware.harmf import DRMF, HARMF, ConvMF
from recbole_ext.models.context_aware.tammf import TAMMF
from recbole_ext.models.cross_domain.bias_transfer import BiasTransfer
from recbole_ext.models.cross_domain.cmf import CMF
from recbole_ext.models.cross_domain.emcdr import EMCDR
from recbole_ext.models.cross_domain.nmacdr import NMACDR, PTUPCDR
from recbole_ext.models.rating_model import RatingModel
from recbole_ext.models.sequential.am_lst import AM_LST, RA_LST
from recbole_ext.models.sequential.itfr import IAFR, ITFR, TiSASRec

import recbole
from recbole.utils import ModelType

RECBOLE_FOLDER = Path(recbole.__file__).parent

MODELS = {
    model.__name__: model
    for model in (
        *(ITFR, TiSASRec, IAFR),
        *(AM_LST, RA_LST, LFM),
        *(TAMMF, Bias, PMF, BiasedMF),
        *(HARMF, ConvMF, DRMF),
        *(NMACDR, BiasTransfer, CMF, EMCDR, PTUPCDR),
    )
}

FAMILIES = {ModelType.SEQUENTIAL: "sequential", ModelType.CONTEXT: "context_aware"}


def install() -> None:
    """Put each model where `get_model` looks: its callers bind it by name, so it cannot be replaced."""
    for name, model in MODELS.items():
        path = f"recbole.model.{FAMILIES[model.type]}_recommender.{name.lower()}"
        sys.modules[path] = module_from_spec(ModuleSpec(path, loader=None))
        setattr(sys.modules[path], name, model)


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
    if issubclass(model, RatingModel):
        return True
    return getattr(model, "type", None) == ModelType.CONTEXT or model.__name__ == "NeuMF"
