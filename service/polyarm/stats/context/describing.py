"""Describes a model in plain words for the report: which fields matter, and which arm is best for whom.

The segments are the leaves of a small decision tree. It is grown on the model's predictions for typical
visitors, to earn as much as it can while giving each leaf a single arm.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from polyarm.stats.arrays import Array, Flags
from polyarm.stats.context.features import BasisFunction, fields_of
from polyarm.stats.context.model import Model
from polyarm.stats.context.table import LARGEST_NUMBER, Context, ContextTable

# Limits that keep the description short enough to read.
MAX_SEGMENTS = 6
MAX_DEPTH = 3
MIN_SEGMENT_SHARE = 0.01  # of the visitors
MIN_GAIN_SHARE = 0.05  # a field or a split must earn this share of all that the context earns

# Limits on the work of growing the tree.
MAX_SPLIT_FIELDS = 6
MAX_TREE_ARMS = 30  # those that are best for the most visitors
MAX_LOOKAHEAD_CONDITIONS = 48

# A number with few distinct values can be split at each of them, and any other at these quantiles.
MAX_DISTINCT_NUMBERS = 32
THRESHOLD_QUANTILES = np.arange(1, 16) / 16
MAX_MOVED_BY_ROUNDING = 0.02  # the share of visitors who may change sides when a threshold is rounded


@dataclass(frozen=True)
class SplitCondition:
    """A yes-or-no test on one field, which the tree can split the visitors by."""

    field: str
    if_true: str  # words that follow the field's name, such as "is above 50"
    if_false: str
    holds: Flags  # for each visitor

    def side(self, outcome: bool) -> tuple[str, Flags]:
        """The words for one outcome of the test, and which visitors have it."""
        return (self.if_true, self.holds) if outcome else (self.if_false, ~self.holds)


@dataclass(frozen=True)
class TreeNode:
    """A node of the tree: the conditions on the way to it with their outcomes, and the visitors in it."""

    path: tuple[tuple[SplitCondition, bool], ...]
    members: Flags

    def child(self, condition: SplitCondition, outcome: bool) -> TreeNode:
        return TreeNode((*self.path, (condition, outcome)), self.members & (condition.holds == outcome))

    def in_words(self, conditions: list[SplitCondition]) -> str:
        """Say who is in the node, as in "device is ios and cart is above 50"."""
        fields = dict.fromkeys(condition.field for condition, _ in self.path)
        return " and ".join(f"{field} {words}" for field in fields for words in self._on(field, conditions))

    def _on(self, field: str, conditions: list[SplitCondition]) -> list[str]:
        """What the path says about one field, as a single phrase if one picks out the same visitors."""
        on_path = [condition.side(outcome) for condition, outcome in self.path if condition.field == field]
        together = np.all([holds for _, holds in on_path], axis=0)
        alternatives = [condition.side(True) for condition in conditions if condition.field == field]
        for words, holds in [*alternatives, *on_path]:
            if np.array_equal(holds, together):
                return [words]
        return [words for words, _ in on_path]


def describe(
    model: Model, arms: dict[int, Context | None], visitors: ContextTable, credible_fields: set[str]
) -> tuple[list[tuple[str, float]], list[tuple[str, float, int]]]:
    """Find a model's important fields and its segments, for a choice among `arms`.

    Each field comes with its importance: the reward that a decision would lose if it were chosen without
    that field. Only `credible_fields` are named. Each segment comes as its description, its share of the
    visitors, and the number of its best arm. Both lists have the largest first.
    """
    features = model.context_encoder.encode_table(visitors).T
    coefficients = model.for_arms(arms).coefficients
    predictions = features @ coefficients  # the axes (visitor, arm)
    wins = np.bincount(predictions.argmax(axis=1))
    tree_arms = np.argsort(-wins, kind="stable")[: min(np.count_nonzero(wins), MAX_TREE_ARMS)]
    if len(tree_arms) < 2:
        return [], []
    with_context, with_best_single_arm = predictions.max(axis=1).mean(), predictions.mean(axis=0).max()
    min_gain = MIN_GAIN_SHARE * (with_context - with_best_single_arm)

    losses = {}
    for field in sorted(credible_fields):
        uses_field = np.array([False, *(field in fields_of(term) for term in model.context_encoder.terms)])
        chosen = (predictions - features[:, uses_field] @ coefficients[uses_field]).argmax(axis=1)
        losses[field] = float(with_context - predictions[np.arange(len(predictions)), chosen].mean())
    ranked = sorted(losses, key=lambda field: -losses[field])
    min_loss = min(min_gain, losses[ranked[0]] / 2)  # so that the top field is named even if it earns little
    named = [field for field in ranked if losses[field] > min_loss]
    fields = [(field, losses[field] * model.reward_deviation) for field in named]

    conditions = [each for field in named[:MAX_SPLIT_FIELDS] for each in _conditions(model, visitors, field)]
    arm_numbers = np.array(list(arms))[tree_arms].tolist()
    return fields, _segments(conditions, predictions[:, tree_arms], arm_numbers, min_gain)


def _segments(
    conditions: list[SplitCondition], predictions: Array, arm_numbers: list[int], min_gain: float
) -> list[tuple[str, float, int]]:
    """The leaves of a tree whose splits each earn `min_gain` per decision, or nothing if no split does."""
    n_visitors = len(predictions)
    root = TreeNode((), np.full(n_visitors, True))
    while len(leaves := _grow(root, conditions, predictions, min_gain * n_visitors)) > MAX_SEGMENTS:
        min_gain = 2 * min_gain + 1e-12  # the tiny term lets it grow from 0
    if len(leaves) == 1:
        return []
    segments = []
    for leaf in leaves:
        best_arm = arm_numbers[(leaf.members @ predictions).argmax()]
        segments.append((leaf.in_words(conditions), float(leaf.members.mean()), best_arm))
    return sorted(segments, key=lambda segment: -segment[1])


def _grow(
    node: TreeNode, conditions: list[SplitCondition], predictions: Array, split_cost: float
) -> list[TreeNode]:
    """Grow the tree below a node to its full depth, prune it, and return its leaves.

    A subtree stays only if it earns more than `split_cost` for each of its splits. This is cost-complexity
    pruning (Breiman, Friedman, Olshen and Stone, 1984).
    """
    depth_left = MAX_DEPTH - len(node.path)
    if not (depth_left and conditions):
        return [node]
    holds = np.array([condition.holds[node.members] for condition in conditions], float)
    of_members = predictions[node.members]
    n_true = holds.sum(axis=1)
    smaller_side = np.minimum(n_true, len(of_members) - n_true)
    allowed = np.flatnonzero(smaller_side >= MIN_SEGMENT_SHARE * len(predictions))
    if not len(allowed):
        return [node]

    next_split_cost = split_cost if depth_left > 1 else np.inf
    condition = conditions[allowed[_best_condition(holds[allowed], of_members, next_split_cost)]]
    children = node.child(condition, True), node.child(condition, False)
    leaves = [leaf for child in children for leaf in _grow(child, conditions, predictions, split_cost)]
    gain = sum((leaf.members @ predictions).max() for leaf in leaves) - of_members.sum(axis=0).max()
    return leaves if gain > split_cost * (len(leaves) - 1) else [node]


def _best_condition(holds: Array, predictions: Array, next_split_cost: float) -> int:
    """The index of the condition that earns most, looking one split ahead.

    A split may pay only together with the next, as when two fields matter only in combination. `holds` has
    the axes (condition, visitor).
    """
    # Each arm's total prediction over the visitors for whom a condition is true, and over all of them.
    where_true, total = holds @ predictions, predictions.sum(axis=0)
    earned_alone = where_true.max(axis=1) + (total - where_true).max(axis=1)
    shortlist = np.argsort(-earned_alone, kind="stable")[:MAX_LOOKAHEAD_CONDITIONS]
    holds, where_true = holds[shortlist], where_true[shortlist]

    # The same for each pair, with the axes (first condition, second condition, arm).
    where_both = np.stack([(holds * of_arm) @ holds.T for of_arm in predictions.T], axis=-1)
    where_only_second = where_true - where_both
    earned = np.zeros(len(shortlist))
    for side, side_and_second in (where_true, where_both), (total - where_true, where_only_second):
        if_split_again = side_and_second.max(axis=-1) + (side[:, None] - side_and_second).max(axis=-1)
        earned += np.maximum(side.max(axis=-1), if_split_again.max(axis=-1) - next_split_cost)
    return int(shortlist[earned.argmax()])


def _conditions(model: Model, visitors: ContextTable, field: str) -> Iterator[SplitCondition]:
    """The conditions that the tree may use on a field: on its texts, its presence and its numbers."""
    inputs = [key for key in visitors.inputs if key[0] == field]
    values, *text_values = visitors.to_dense(inputs)  # the field's own input comes first
    texts = [text for _, text in inputs[1:]]
    has_text = ~np.isnan(text_values).reshape(-1, len(values))  # the axes (text, visitor)
    is_list = has_text.sum(axis=0).max() > 1
    is_flag = set(texts) == {"true", "false"} and has_text.any(axis=0).all()
    for text, holds in zip(texts, has_text, strict=True):
        words = text if text and text == text.strip() else f'"{text}"'
        if is_list:
            yield SplitCondition(field, f"has {words}", f"does not have {words}", holds)
        elif is_flag:
            yield SplitCondition(field, f"is {text}", "is false" if text == "true" else "is true", holds)
        else:
            yield SplitCondition(field, f"is {words}", f"is not {words}", holds)
    yield SplitCondition(field, "is missing", "is given", np.isnan(values))

    is_number = values <= LARGEST_NUMBER
    if is_number.any():
        bases = (basis for term in model.context_encoder.terms for basis in term)
        bands = [basis for basis in bases if basis.field == field and basis.is_band]
        yield from _numeric_conditions(field, values, is_number, bands)


def _numeric_conditions(
    field: str, values: Array, is_number: Flags, bands: list[BasisFunction]
) -> Iterator[SplitCondition]:
    """The conditions on a field's numbers. The bounds of the model's `bands` are likely thresholds."""
    numbers = values[is_number]
    if len(distinct := np.unique(numbers)) <= MAX_DISTINCT_NUMBERS:
        for number in distinct:
            yield SplitCondition(field, f"is {number:.15g}", f"is not {number:.15g}", values == number)
        thresholds = distinct.tolist()
    else:
        bounds = [bound for band in bands for bound in (band.low, band.high) if abs(bound) <= LARGEST_NUMBER]
        quantiles = np.quantile(numbers, THRESHOLD_QUANTILES, method="lower")
        thresholds = [_round_threshold(threshold, numbers) for threshold in (*bounds, *quantiles)]
    or_missing = "" if is_number.all() else " or missing"
    for threshold in dict.fromkeys(thresholds):
        words, is_above = f"{threshold:.15g}", is_number & (values > threshold)
        yield SplitCondition(field, f"is above {words}", f"is at most {words}{or_missing}", is_above)


def _round_threshold(threshold: float, numbers: Array) -> float:
    """Round a threshold to the fewest digits that leave nearly all visitors on the same side of it."""
    is_above = numbers > threshold
    roundings = (float(f"{threshold:.{digits}e}") for digits in range(17))  # the last one is exact
    return next(each for each in roundings if ((numbers > each) != is_above).mean() <= MAX_MOVED_BY_ROUNDING)
