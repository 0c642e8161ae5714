"""NMACDR and its baselines."""

from recbole_ext.models.nmacdr.basic_mf import BasicMF
from recbole_ext.models.nmacdr.bias_transfer import BiasTransfer
from recbole_ext.models.nmacdr.cmf import CMF
from recbole_ext.models.nmacdr.emcdr import EMCDR
from recbole_ext.models.nmacdr.model import NMACDR, PTUPCDR

MODELS = (NMACDR, BasicMF, BiasTransfer, CMF, EMCDR, PTUPCDR)
