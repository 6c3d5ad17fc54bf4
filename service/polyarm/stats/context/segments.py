"""Puts into words which visitors get which arm.

The segments are the leaves of a small classification tree (Breiman, Friedman, Olshen and Stone, 1984), which
is grown on the arms that the model prefers for typical visitors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from polyarm.stats.arrays import Array, Flags, ratio
from polyarm.stats.context.columns import FIRST, MISSING, Bins, Categories, Column, Presence, Ranges, Tag

MAX_SEGMENTS = 12
MAX_DEPTH = 8
FIRST_SPLITS = 4  # how many are tried
MIN_SHARE = 0.01  # of the visitors, for a segment
MAX_SHARE_ERROR = 0.1  # by which the segments may misstate an arm's share of the visitors


class Segment(NamedTuple):
    when: str
    share: float
    best: int  # the arm's column in the rewards


@dataclass(frozen=True)
class _Node:
    allowed: dict[int, Flags]  # for each column that has been split on, the bins that lead here
    members: Flags  # for each visitor


def find_segments(
    columns: Sequence[Column], fields: list[str], visitors: Bins, rewards: Array, min_gain: float
) -> list[Segment]:
    """Segments by these fields, largest first. `rewards` has the axes (visitor, arm).

    Where no short rule says who gets what, as with an embedding, each arm's visitors are one segment.
    """
    tree = _Tree(columns, fields, visitors, rewards)
    root, split_cost = _Node({}, np.full(len(rewards), True)), min_gain * len(rewards)
    while len(leaves := tree.grow(root, MAX_DEPTH, split_cost, FIRST_SPLITS)) > MAX_SEGMENTS:
        split_cost = 2 * split_cost + 1e-9  # the tiny term lets it grow from 0
    segments = [
        Segment(tree.in_words(leaf), float(leaf.members.mean()), int((leaf.members @ rewards).argmax()))
        for leaf in leaves
    ]

    served = np.bincount(rewards.argmax(axis=1), minlength=rewards.shape[1]) / len(rewards)
    told = np.bincount([each.best for each in segments], [each.share for each in segments], len(served))
    if len(segments) == 1 or np.abs(told - served).max() > MAX_SHARE_ERROR:
        when = f"{_listed(fields, 'and')} {'points' if len(fields) == 1 else 'point'} to it"
        shown = np.argsort(-served)[:MAX_SEGMENTS].tolist()
        segments = [Segment(when, float(served[arm]), arm) for arm in shown if served[arm] >= MIN_SHARE]
    return sorted(segments, key=lambda segment: -segment.share)


class _Tree:
    def __init__(self, columns: Sequence[Column], fields: list[str], visitors: Bins, rewards: Array) -> None:
        self._columns = {index: column for index, column in enumerate(columns) if column.field in fields}
        self._visitors, self._rewards = visitors, rewards
        self._best = np.unique(rewards.argmax(axis=1), return_inverse=True)[1]

    def grow(self, node: _Node, depth: int, split_cost: float, tries: int = 1) -> list[_Node]:
        """The leaves below a node. A subtree stays only if it earns `split_cost` for each of its splits.

        Where two fields matter only together, neither looks good alone. So several first splits can be tried.
        """
        rewards = self._rewards[node.members]
        if not depth or rewards.max(axis=1).sum() - rewards.sum(axis=0).max() <= split_cost:
            return [node]

        def worth(leaves: list[_Node]) -> float:
            return float(sum((leaf.members @ self._rewards).max() - split_cost for leaf in leaves))

        subtrees = (
            [leaf for child in children for leaf in self.grow(child, depth - 1, split_cost)]
            for children in islice(self._splits(node), tries)
        )
        return max([[node], *subtrees], key=worth)

    def in_words(self, node: _Node) -> str:
        """Say who is in the node, as in "device is ios and cart is above 50"."""
        phrases = []
        for index, allowed in node.allowed.items():
            column = self._columns[index]
            occurs = np.bincount(self._visitors[index], minlength=column.size) > 0
            phrases.append(f"{column.field} {_phrase(column, allowed, occurs)}")
        return " and ".join(phrases)

    def _splits(self, node: _Node) -> Iterator[list[_Node]]:
        """The two sides of each column's best split, starting with that of the least Gini impurity."""
        best, n_arms, found = self._best[node.members], self._best.max() + 1, []
        for index, column in self._columns.items():
            counts = np.zeros((column.size, n_arms))
            np.add.at(counts, (self._visitors[index, node.members], best), 1)
            splits = _possible_splits(column, counts)
            sides = np.array([splits @ counts, ~splits @ counts])
            sizes = sides.sum(axis=-1)
            purity = ratio((sides**2).sum(axis=-1), sizes).sum(axis=0)
            purity *= sizes.min(axis=0) >= MIN_SHARE * len(self._best)
            if purity.any():
                found.append((purity.max(), index, splits[purity.argmax()]))
        for _, index, split in sorted(found, key=lambda each: -each[0]):
            yield [self._child(node, index, side) for side in (split, ~split)]

    def _child(self, node: _Node, column: int, side: Flags) -> _Node:
        allowed = node.allowed | {column: side & node.allowed.get(column, side)}
        return _Node(allowed, node.members & side[self._visitors[column]])


def _possible_splits(column: Column, counts: Array) -> Flags:
    """Sets of bins, with the axes (split, bin). `counts` says how often each arm is best in each bin."""
    bins = np.arange(column.size)
    match column:
        case Categories():  # each category alone, and all those in which one arm is mostly best
            favourite = np.where(counts.any(axis=1), counts.argmax(axis=1), -1)
            return np.vstack([bins[:, None] == bins, np.arange(counts.shape[1])[:, None] == favourite])
        case Ranges() | Tag() | Presence():
            from_each_up: Flags = bins[FIRST:, None] <= bins
            return from_each_up
    return np.zeros((0, column.size), bool)  # a vector's component has no words


def _phrase(column: Column, allowed: Flags, occurs: Flags) -> str:
    match column:
        case Presence():
            return "is given" if allowed[FIRST] else "is missing"
        case Tag():
            return f"{'has' if allowed[FIRST] else 'does not have'} {_shown(column.label)}"
        case Categories():
            names = np.array(["", "missing", *map(_shown, column.labels), "something rare"], object)
            included, excluded = names[allowed & occurs].tolist(), names[~allowed & occurs].tolist()
            is_plainer_negated = len(included) > len(excluded) + 2 or (allowed & occurs)[-1]
            if is_plainer_negated and not (~allowed & occurs)[-1]:
                return f"is not {_listed(excluded, 'or')}"
            return f"is {_listed(included, 'or')}"
    assert isinstance(column, Ranges)
    numbers = np.flatnonzero(allowed[FIRST:])
    if not len(numbers):
        return "is missing"
    bounds = [f"above {column.edges[numbers[0] - 1]:.15g}"] if numbers[0] else []
    if numbers[-1] < len(column.edges):
        bounds.append(f"at most {column.edges[numbers[-1]]:.15g}")
    or_missing = " or missing" if allowed[MISSING] and occurs[MISSING] else ""
    return f"is {' and '.join(bounds) or 'given'}{or_missing}"


def _shown(label: str) -> str:
    return label if label and label == label.strip() else f'"{label}"'


def _listed(words: list[str], conjunction: str) -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else words[0]
