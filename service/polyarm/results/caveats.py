"""What a summary says before its verdict: that rewards are missing or late, or that an arm has changed."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from polyarm.clock import as_datetime
from polyarm.counting.state import ChangePoint, ExperimentState
from polyarm.results.sentences import amount, duration, moment, quoted, rough_time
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

    def text(self, changes: list[tuple[int, ChangePoint]]) -> str:
        """`changes` has the arms' change points, newest first."""
        sentences = self.silence(), self._slow_arm() or self._lateness(), *self._changes(changes)
        return " ".join(filter(None, sentences))

    @property
    def is_silent(self) -> bool:
        """Whether windows have closed, and no reward has ever come."""
        return self._closed_without_any_reward() > 0

    def _closed_without_any_reward(self) -> float:
        state, sums = self.state, self.cells.sums
        # The row's count includes the rewards of excluded decisions, and the arms' counts do not.
        has_rewards = self.snapshot.stats.delays.any() if state.excluded else state.row.rewarded
        return 0 if has_rewards else (sums.selections - sums.pending).sum()

    def silence(self, at_least: int = 1) -> str:
        """A sentence if rewards have stopped, or if so many windows have closed before the first has come."""
        advice = "Check that rewards are reported."
        if self._closed_without_any_reward() >= at_least:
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

    def _changes(self, changes: list[tuple[int, ChangePoint]]) -> list[str]:
        """A sentence on the latest change of each of the arms that changed last."""
        latest: dict[int, ChangePoint] = {}
        for arm, change in changes:
            latest.setdefault(arm, change)
        return [on_change(self.state, arm, latest[arm]) for arm in list(latest)[:MOST_CHANGES_TOLD]]


def on_change(state: ExperimentState, arm: int, change: ChangePoint) -> str:
    before, after = (amount(mean, state.definition.reward) for mean in (change.before, change.after))
    verb = "fell" if change.is_fall else "rose"
    return (
        f"{quoted(state.arms[arm].name)} {verb} from about {before} to {after}, "
        f"so it is judged by its results since {moment(as_datetime(change.since))}."
    )
