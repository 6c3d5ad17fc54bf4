"""The confidence sequence behind every interval, which stays valid however often it is read."""

import math
from collections.abc import Callable
from typing import Any


def boundary(
    variance: Any, mixture: float, error_rate: float, log1p: Callable[[Any], Any] = math.log1p
) -> Any:
    """How far a sum of noise with this `variance` can stray from 0: Robbins's normal mixture boundary (1970).

    The chance that the sum ever strays further, however long it grows, is about `error_rate`. The boundary is
    tightest where `variance` is some ten times `mixture`. For an array of variances, pass NumPy's `log1p`:
    this module is part of the client, which does without NumPy.
    """
    return ((variance + mixture) * (log1p(variance / mixture) - 2 * math.log(error_rate))) ** 0.5
