"""What a summary says before its verdict: that rewards are missing or late, or that an arm has changed."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from polyarm.counting.state import ExperimentState
from polyarm.results.sentences import duration, figure, moment, quoted, rough_time
from polyarm.schemas.replies import ChangedArm
from polyarm.stats.arrays import Array, Flags, only_if, ratio
from polyarm.stats.cells import Cells
from polyarm.stats.evidence import Snapshot
from polyarm.stats.sums import Moments

MISSED_REWARDS = 20  # so many that were to be expected do not stay away by chance
MOST_CHANGES_TOLD = 2


@dataclass
class Caveats:
    state: ExperimentState
    cells: Cells
    snapshot: Snapshot
    contending: Flags
    changes: list[ChangedArm]

    def text(self) -> str:
        sentences = self._silence(), self._slow_arm() or self._lateness(), *self._changes()
        return " ".join(filter(None, sentences))

    @property
    def is_silent(self) -> bool:
        """Whether windows have closed, and no reward has ever come."""
        sums = self.cells.sums
        return not self.state.row.rewarded and bool((sums.selections > sums.pending).any())

    def _silence(self) -> str:
        advice = "Check that rewards are reported."
        if self.is_silent:
            return f"So far every window has closed without a reward. {advice}"
        closed, rewards = self._outcomes()
        if not rewards.any():
            return ""
        after_last = int(rewards.nonzero()[0][-1]) + 1
        silent = closed[after_last:].sum()
        if silent * ratio(rewards.sum(), closed[:after_last].sum()) < MISSED_REWARDS:
            return ""
        return f"Rewards have stopped: the last {silent:,.0f} closed windows had none. {advice}"

    def _outcomes(self) -> tuple[Array, Array]:
        """How many of each period's decisions have an outcome, and about how many are not the default."""
        sums, default = self.cells.sums, self.state.rules.default
        by_period = partial(self.cells.total_by, self.cells.period)
        if default is None:
            return by_period(sums.selections - sums.pending), by_period(sums.rewards)
        credits = Moments(*map(by_period, (sums.credits, sums.credit_total, sums.credit_squares)))
        beyond_default = credits.total - default * credits.weight
        # This is the count if the rewards are all alike, and less if some are larger than others.
        count = ratio(beyond_default**2, credits.squares_around(np.array(default)))
        return credits.weight, count.round(6)

    def _slow_arm(self) -> str:
        waits = only_if(self.contending, self.snapshot.waits[0])
        newest_age = self.snapshot.now - self.cells.ends.max(initial=0)
        if not waits.any() or waits.max() <= newest_age:
            return ""
        name = quoted(list(self.state.arms.values())[waits.argmax()].name)
        return (
            f"The rewards of {name} come late, and much later than the others', so the last "
            f"{rough_time(waits.max())} cannot be compared yet. {self._window_advice()}"
        )

    def _lateness(self) -> str:
        delay = self.state.live.delay.mean
        if delay <= self.state.rules.window or self.state.rules.default is None:
            return ""
        return (
            f"Rewards come late, after about {rough_time(delay)}, so the values may still rise. "
            f"{self._window_advice()}"
        )

    def _window_advice(self) -> str:
        return f"Lengthen the {duration(self.state.rules.window)} window to cover them."

    def _changes(self) -> list[str]:
        """A sentence on the latest change of each of the arms that changed last."""
        latest: dict[str, ChangedArm] = {}
        for change in self.changes:
            latest.setdefault(change.name, change)
        return [self._change(change) for change in list(latest.values())[:MOST_CHANGES_TOLD]]

    def _change(self, change: ChangedArm) -> str:
        is_rate = self.state.definition.reward.range == (0, 1)
        before, after = (
            f"{figure(100 * mean)}%" if is_rate else figure(mean) for mean in (change.before, change.after)
        )
        verb = "fell" if change.after < change.before else "rose"
        return (
            f"{quoted(change.name)} {verb} from about {before} to {after}, so it is judged by its results "
            f"since {moment(change.since)}."
        )
