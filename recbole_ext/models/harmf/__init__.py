"""HARMF and its baselines."""

from recbole_ext.models.harmf.model import DRMF, HARMF, ConvMF

MODELS = (HARMF, ConvMF, DRMF)
