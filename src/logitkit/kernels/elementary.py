"""exp and log1p as polynomials, which LLVM vectorises; it calls the C library's one number at a time.

Importing this module makes `links.logit_terms` callable from kernels.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from logitkit import links

_OPTIONS: Any = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 32 bits, so its multiples are exact
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in a float's low bits
_UNDERFLOW = 708.0
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(14))  # remainder under 1e-17 for |r| <= ln(2) / 2
_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(10))  # remainder under 3e-17 for |s| <= 0.172


@overload(links.exp_of_minus, jit_options=_OPTIONS)
def _exp_of_minus(x):  # type: ignore[no-untyped-def]  # Numba wants this signature to match the one below
    def implementation(x):  # type: ignore[no-untyped-def]
        rounded = _ROUNDER - x * (1 / math.log(2))
        k = rounded - _ROUNDER
        r = (-x - k * _LN2_HIGH) - k * _LN2_LOW
        c, r2 = _EXP_SERIES, r * r
        even = c[2] + r2 * (c[4] + r2 * (c[6] + r2 * (c[8] + r2 * (c[10] + r2 * c[12]))))
        odd = c[3] + r2 * (c[5] + r2 * (c[7] + r2 * (c[9] + r2 * (c[11] + r2 * c[13]))))
        two_to_the_k = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
        value = (1.0 + (r + r2 * (even + r * odd))) * two_to_the_k
        return 0.0 if x > _UNDERFLOW else value

    return implementation


@overload(links.log1p_of_fraction, jit_options=_OPTIONS)
def _log1p_of_fraction(x):  # type: ignore[no-untyped-def]
    def implementation(x):  # type: ignore[no-untyped-def]
        # log(1 + x) = 2 atanh(x / (2 + x)). Halving 1 + x when it is past sqrt(2) keeps the series short.
        halved = 1.0 if x > math.sqrt(2) - 1 else 0.0
        s = (x - halved) / (x + 2.0 + halved)
        c, s2 = _ATANH_SERIES, s * s
        s4 = s2 * s2
        even = c[0] + s4 * (c[2] + s4 * (c[4] + s4 * (c[6] + s4 * c[8])))
        odd = c[1] + s4 * (c[3] + s4 * (c[5] + s4 * (c[7] + s4 * c[9])))
        return s * (even + s2 * odd) + halved * math.log(2)

    return implementation


@register_jitable(**_OPTIONS)
def log_of_one_plus(x: float) -> float:
    """log(1 + x) for any x >= 0."""
    bits = np.float64(1.0 + x).view(np.int64)
    exponent = np.int64((bits >> 52) | 0x4330000000000000).view(np.float64) - (2.0**52 + 1023)
    mantissa = np.int64((bits & (2**52 - 1)) | (1023 << 52)).view(np.float64)
    return exponent * math.log(2) + links.log1p_of_fraction(x if exponent == 0 else mantissa - 1.0)


exp_of_minus = links.exp_of_minus
logit_terms: Callable[..., Any] = register_jitable(**_OPTIONS)(links.logit_terms)
