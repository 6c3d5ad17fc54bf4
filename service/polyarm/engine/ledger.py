"""The bookkeeping of one experiment in one transaction.

Whatever happens to a decision is entered here, and reaches the log, the arm's statistics and the period's
sums together.
"""

from collections import defaultdict

from polyarm.bandits.periods import LONGEST_PERIOD_SECONDS, PeriodSums, period_length
from polyarm.bandits.stats import ArmStats
from polyarm.engine.clock import SECOND
from polyarm.engine.state import State
from polyarm.storage.rows import DecisionRow


class Ledger:
    __slots__ = ("changed", "decisions", "late_rewards", "now", "state", "stats", "sums")

    def __init__(self, state: State, now: int) -> None:
        self.state = state
        self.now = now
        self.changed = False
        self.decisions: dict[int, DecisionRow] = {}
        self.stats: dict[int, ArmStats] = {}
        self.sums: dict[tuple[int, int], PeriodSums] = defaultdict(PeriodSums)
        self.late_rewards = 0

    def tick(self) -> int:
        """The time of the next event. It never ties or goes back, whatever the replicas' clocks say."""
        self.changed = True
        row = self.state.row
        row.last_event_at = moment = max(self.now, row.last_event_at + 1)
        return moment

    def end_period(self) -> None:
        self.state.row.period_end = 0

    def decide(
        self, arm: int, probability: float | None, eligible: str | None, key: str | None, token: int
    ) -> DecisionRow:
        state, row, now = self.state, self.state.row, self.tick()
        if row.decisions >= row.period_end or now - row.period >= LONGEST_PERIOD_SECONDS * SECOND:
            row.period, row.period_end = now, row.decisions + period_length(len(state.active), row.decisions)
        if row.closes_at is None:
            row.closes_at = now + state.window
        row.decisions += 1
        given_at = None if key is None else now
        decision = DecisionRow(
            row.serial, row.decisions, token, now, row.period, arm, probability, eligible, key, given_at
        )
        stats, sums = self._open(decision)
        stats.add_pending(state.rules, now / SECOND, state.mean_delay)
        sums.selections += 1
        sums.pending += 1
        return decision

    def give_again(self, decision: DecisionRow) -> None:
        """Make an earlier decision the one that rewards by its key go to."""
        decision.given_at = self.tick()
        self.decisions[decision.number] = decision

    def reward(self, decision: DecisionRow, value: float) -> None:
        state, now = self.state, self.tick()
        if decision.outcome != "rewarded":
            delay = now - decision.decided_at
            if delay > state.window:
                self.late_rewards += 1
                delay = state.window
            state.row.rewards += 1
            state.row.total_delay += delay / SECOND
        self._settle(decision, value)
        decision.outcome, decision.rewarded_at = "rewarded", now

    def close_window(self, decision: DecisionRow) -> None:
        default = self.state.rules.default
        self._settle(decision, default)
        decision.outcome = "expired" if default is None else "defaulted"

    def _settle(self, decision: DecisionRow, value: float | None) -> None:
        rules, decided_at, old = self.state.rules, decision.decided_at / SECOND, decision.reward
        stats, sums = self._open(decision)
        if decision.outcome == "pending":
            stats.remove_pending(rules, decided_at)
            sums.pending -= 1
        if value is None:
            return
        # Only a draw among all active arms compares them fairly.
        weight = 1 / decision.probability if decision.probability and decision.eligible is None else 0.0
        if old is None:
            stats.add_reward(rules, decided_at, value)
        else:
            stats.replace_reward(rules, decided_at, old, value)
            # Rounding must not leave an average of -1e-17 where rewards cannot be negative.
            stats.q, stats.mean = (min(max(mean, rules.low), rules.high) for mean in (stats.q, stats.mean))
            sums.add_reward(old, weight, count=-1)
        sums.add_reward(value, weight)
        decision.reward = value

    def _open(self, decision: DecisionRow) -> tuple[ArmStats, PeriodSums]:
        """The entries that a change to this decision goes in, marked to be saved."""
        self.decisions[decision.number] = decision
        self.stats[decision.arm] = stats = self.state.stats[decision.arm]
        return stats, self.sums[decision.period, decision.arm]
