"""The single-domain baseline of NMACDR's paper."""

from recbole_ext.models.nmacdr.cmf import OneFactorisation
from recbole_ext.models.serving import History


class BasicMF(OneFactorisation):
    """A factorisation of the target domain alone. A cold user's vector is the mean of the prior."""

    def fold_in(self, history: History) -> None:
        """A history is one of the source domain, which this model does not read."""
