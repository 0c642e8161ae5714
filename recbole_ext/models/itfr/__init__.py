"""ITFR and its baselines."""

from recbole_ext.models.itfr.model import IAFR, ITFR, TiSASRec

MODELS = (ITFR, TiSASRec, IAFR)
