"""AM_LST and its predecessor."""

from recbole_ext.models.am_lst.model import AM_LST, RA_LST

MODELS = (AM_LST, RA_LST)
