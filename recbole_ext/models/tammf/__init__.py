"""TAMMF. Its baselines are the shared factorisations."""

from recbole_ext.models.tammf.model import TAMMF

MODELS = (TAMMF,)
