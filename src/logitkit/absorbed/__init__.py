"""Binomial models with an effect for each level of some factors: eta = X coef + D effects + offset.

D, the factors' indicator columns, is never written out, and neither is the effects' dense Hessian.
"""

from logitkit.absorbed.fit import AbsorbedFit, fit_absorbed

__all__ = ["AbsorbedFit", "fit_absorbed"]
