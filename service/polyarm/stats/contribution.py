"""What one decision adds to the statistics."""

from dataclasses import dataclass

from polyarm.stats.arrays import Array


@dataclass(slots=True)
class Contribution[V: (float, Array)]:
    """What one decision, as it stands now, adds to the statistics.

    `reward` is what the log shows, and `credit` is what the arm learns from. They differ under a cap, and for
    a visitor who came back and had to be shown another arm.
    """

    decided_at: V  # in seconds
    pending: bool = False  # whether its window is open, with no reward yet
    reward: V | float | None = None
    awaited: bool = False  # whether its arm still waits to learn from it
    credit: V | float | None = None
    log_delay: V | float | None = None  # of its first reward, if one came; see delays.py
    draw_weight: V | float = 0.0  # 1 over the probability of its draw, or 0 if it had no rival
    gain_weight: V | float | None = None  # see gain.py
    divergence: float = 0.0  # likewise
    predicted: V | None = None  # the reward that a context model expected, if one made the draw

    # The simulator counts like decisions together. Their reward and credit are then a mean, and `spread` is
    # the sum of the squared deviations from it.
    count: V | float = 1
    spread: V | float = 0.0
