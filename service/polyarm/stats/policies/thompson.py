"""Thompson sampling (Thompson, 1933), with its probabilities integrated rather than sampled."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from polyarm import limits
from polyarm.fields import Number
from polyarm.stats.arrays import Array
from polyarm.stats.evidence import Evidence, Prediction
from polyarm.stats.policies.base import Policy
from polyarm.stats.policies.pooling import standardise
from polyarm.stats.posteriors import Beta, Normal, chance_of_highest

PriorCount = Annotated[Number, Field(ge=0.1, le=limits.HISTORY_COUNT)]


class Thompson(Policy):
    """Draw each arm with the posterior chance that it is the best.

    On the range 0..1 the posterior is Beta, starting from `prior` successes and failures. On any other
    it is Normal, and an untried arm is as uncertain as one reward from the pool of all arms. A context
    model brings a Normal posterior of its own.
    """

    needs_variance: ClassVar[bool] = True

    name: Literal["thompson"] = "thompson"
    prior: tuple[PriorCount, PriorCount] = (1.0, 1.0)

    def preferences(self, evidence: Evidence) -> Array:
        if isinstance(evidence, Prediction):
            return chance_of_highest(Normal, evidence.log_odds, np.sqrt(evidence.log_odds_variance))
        if (evidence.rules.low, evidence.rules.high) == (0, 1):
            count = evidence.count
            successes = count * np.minimum(np.maximum(evidence.estimate, 0), 1)
            return chance_of_highest(Beta, self.prior[0] + successes, self.prior[1] + (count - successes))
        count, mean, variance = standardise(evidence, allow_for_unseen=True)
        deviation = np.sqrt(variance / np.maximum(count, 1))
        return chance_of_highest(Normal, mean * np.minimum(count, 1), deviation)
