"""How many more decisions a verdict takes, if the arms' values are what they seem to be.

A policy gives a trailing arm less traffic as it grows surer, which can make the wait many times longer. So
the policy itself is run forward, in growing steps, with each arm earning exactly its value.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polyarm.stats.arrays import Array, Flags, only_if, ratio
from polyarm.stats.drift import DriftAdjustment
from polyarm.stats.evidence import Analysis, Evidence, evidence_from
from polyarm.stats.moves import shared_weight
from polyarm.stats.samples import margin_of_mean
from polyarm.stats.verdict import Verdict

STEP = 0.15  # of all decisions so far
FURTHEST = 10_000  # times the decisions so far; beyond that, a verdict is out of reach


def decisions_needed(
    verdict: Verdict, contending: Flags, plain: Evidence, probabilities: Callable[[Evidence], Array]
) -> float | None:
    """None if some rival cannot be compared with the leader yet, and infinite if a verdict is out of reach.

    `probabilities` gives the policy's for all arms.
    """
    leader, stats, comparison = int(verdict.leader), plain.snapshot.stats, verdict.comparison
    rivals = contending & ~verdict.beaten & (np.arange(len(contending)) != leader)
    is_behind = (verdict.rival == leader) & (verdict.gap > 0) & np.isfinite(verdict.margin)
    if not rivals.any() or not (is_behind & ~verdict.catching_up)[rivals].all():
        return None

    # A pending decision will be compared too. Pins, `eligible` and uneven draws make some count for less.
    credited = stats.weight[0]
    counts = credited + only_if(plain.rules.default is not None, stats.awaited[0])
    efficiency = np.minimum(ratio(comparison.size, shared_weight(credited, credited[leader])), 1)
    size = comparison.size + efficiency * (
        shared_weight(counts, counts[leader]) - shared_weight(credited, credited[leader])
    )
    # Under a null default, only a share of the decisions ever counts.
    counted_share = (
        1.0
        if plain.rules.default is not None
        else min(ratio(float(stats.n.sum()), float((stats.selections - stats.pending).sum())), 1)
    )

    start = total = float(counts.sum())
    while total < FURTHEST * start:
        is_open = rivals & (
            margin_of_mean(size, comparison.variance, verdict.error_rate) + comparison.bias >= verdict.gap
        )
        if not is_open.any():
            return (total - start) / counted_share
        beaten = verdict.beaten | (rivals & ~is_open)
        added = STEP * total * probabilities(_evidence_at(plain, verdict, counts, beaten))[0]
        size = size + efficiency * shared_weight(added, added[leader])
        counts, total = counts + added, total * (1 + STEP)
    return np.inf


def _evidence_at(plain: Evidence, verdict: Verdict, counts: Array, beaten: Flags) -> Evidence:
    """What the policy would be told once the arms have this many rewards."""
    now, rows = plain.snapshot, counts[None]
    nothing, mean = np.zeros_like(rows), np.where(np.isnan(verdict.value), plain.estimate, verdict.value)
    stats = replace(now.stats, n=rows, weight=rows, mean=mean, spread=rows * plain.variance, awaited=nothing)
    analysis = Analysis(
        now.stats.as_of, DriftAdjustment(nothing, nothing, nothing, nothing), beaten[None], nothing
    )
    return evidence_from(stats, now.rules, now.stats.as_of, now.delay, analysis)
