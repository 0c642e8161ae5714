"""HARMF and its baselines."""

from recbole_ext.models.harmf.model import DRMF, HARMF, ConvMF
from recbole_ext.models.harmf.tarmf import TARMF

MODELS = (HARMF, ConvMF, DRMF, TARMF)
