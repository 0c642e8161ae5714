"""TAMMF, and the baselines of its paper that RecBole lacks."""

from recbole_ext.models.tammf.deep_cf import DeepCF
from recbole_ext.models.tammf.item_cf import ItemCF
from recbole_ext.models.tammf.model import TAMMF

MODELS = (TAMMF, ItemCF, DeepCF)
