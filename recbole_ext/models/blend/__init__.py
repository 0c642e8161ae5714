"""Blend, alone or added to another model."""

from recbole_ext.models.blend.model import Blend

MODELS = (Blend,)
