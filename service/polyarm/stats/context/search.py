"""Which terms the regression gets: the most promising columns, and finer terms found in the residuals."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polyarm.stats.arrays import Array, ratio
from polyarm.stats.context.design import Design
from polyarm.stats.context.features import Candidates, Column, Encoder, Knots, Term
from polyarm.stats.context.regression import Posterior
from polyarm.stats.context.scales import evidence_for, support
from polyarm.stats.context.table import LARGEST, NO_NUMBER, Table

SCREENED_COLUMNS, SCREENED_CELLS = 2_500, 60_000_000
SCREENING_SCALE, PRODUCT_SCALE, BAND_SCALE = 0.1, 0.2, 0.2
PRODUCTS_AT_ONCE, BANDS_AT_ONCE = 4, 4
BANDED_CELLS = 5_000  # arms times fields


def strongest(design: Design, candidates: Candidates, most: int) -> list[Term]:
    """The columns that say most about the rewards, each taken by itself."""
    terms: list[Term] = [(column,) for column in candidates.columns[: min(SCREENED_COLUMNS, 30 * most)]]
    if len(terms) <= most:
        return terms
    every = slice(None, None, math.ceil(len(terms) * len(design.arm) / SCREENED_CELLS))
    arm, reward, weight = design.arm[every], design.reward[every], design.weight[every]
    design = replace(design, table=design.table.take(every), arm=arm)
    count = np.bincount(arm, weight, design.arms) * 1.0
    surprise = weight * (reward - ratio(np.bincount(arm, weight * reward, design.arms) * 1.0, count)[arm])

    encoder = Encoder(terms, candidates.knots)
    total, squares, pull = np.zeros((3, design.arms, len(terms)))
    for rows, table, parts in design.blocks(len(terms)):
        lines = encoder.encode_table(table)[1:]
        for one, part in parts:
            x = lines[:, part]
            total[one] += x @ weight[rows][part]
            squares[one] += (x * x) @ weight[rows][part]
            pull[one] += x @ surprise[rows][part]
    precision = np.maximum(squares - ratio(total**2, count[:, None]), 0)
    by_arm = support(precision, pull, SCREENING_SCALE).sum(axis=0)
    score = np.maximum(by_arm, support(precision.sum(axis=0), pull.sum(axis=0), SCREENING_SCALE))
    return [terms[at] for at in np.sort(np.argsort(-score, kind="stable")[:most])]


def revised(
    design: Design, encoder: Encoder, posterior: Posterior, finer: list[Term], room: int
) -> list[Term]:
    """The encoder's last terms are the `finer` ones. Keep those that have proved useful, and add new ones."""
    scale = posterior.own_scale
    worth = support(*evidence_for(posterior.own, scale), scale).sum(axis=0)[len(scale) - len(finer) :]
    proven = [finer[at] for at in np.argsort(-worth) if worth[at] > 0]
    found = _called_for(design, encoder, posterior)[: max(room - len(proven), room // 4)]
    return list(dict.fromkeys(proven[: room - len(found)] + found))


def _called_for(design: Design, encoder: Encoder, posterior: Posterior) -> list[Term]:
    """Products of two columns, and bands of a number, that explain more of the residuals than luck would."""
    single = [at for at, term in enumerate(encoder.terms) if len(term) == 1]
    columns, lines_of_columns = [encoder.terms[at][0] for at in single], np.array(single, int) + 1
    precision, pull = np.zeros((2, design.arms, len(single), len(single)), np.float32)
    pulls, precisions = np.empty((2, len(design.arm)))
    for rows, lines, parts in design.lines(encoder):
        chosen, weight = lines[lines_of_columns].astype(np.float32), design.weight[rows] / posterior.noise
        for arm, part in parts:
            residual = design.reward[rows][part] - posterior.coefficients[arm] @ lines[:, part]
            pulls[rows][part] = row_pull = weight[part] * residual
            # A row that is far off counts as less certain, so that no term is admitted for its sake.
            precisions[rows][part] = row_precision = np.maximum(weight[part], row_pull**2)
            x = chosen[:, part]
            squares = x * x * np.sqrt(row_precision, dtype=np.float32)
            precision[arm] += squares @ squares.T
            pull[arm] += (x * row_pull.astype(np.float32)) @ x.T

    fields = np.unique([column.field for column in columns], return_inverse=True)[1]
    first, second = np.nonzero(fields[:, None] < fields)
    scores = support(precision[:, first, second], pull[:, first, second], PRODUCT_SCALE).sum(axis=0)
    products = [
        (scores[at] - math.log(len(scores)), (columns[first[at]], columns[second[at]]))
        for at in np.argsort(-scores)[:PRODUCTS_AT_ONCE]
    ]
    bands = sorted(_best_bands(design, encoder.knots, precisions, pulls), key=lambda band: -band[0])
    found: list[tuple[float, Term]] = [*bands[:BANDS_AT_ONCE], *products]
    return [term for score, term in sorted(found, key=lambda each: -each[0]) if score > 0]


def _best_bands(
    design: Design, knots: Knots, precisions: Array, pulls: Array
) -> Iterator[tuple[float, Term]]:
    """For each number, the best stretch from one knot to another: a threshold, or one code among many."""
    fields = [field for field, (at, _) in knots.items() if len(at) > 2][: BANDED_CELLS // design.arms]
    sums = [np.zeros((2, design.arms, len(knots[field][0]) + 1)) for field in fields]
    for rows, table, _ in design.blocks(len(fields) + 10) if fields else ():
        grid = table.grid([(field, None) for field in fields])
        for field, line, total in zip(fields, grid, sums, strict=True):
            inner = np.append(knots[field][0][1:], NO_NUMBER)  # the last bin is for what is not a number
            cell = design.arm[rows] * total.shape[-1] + inner.searchsorted(line, "right")
            for amounts, grand in zip((precisions, pulls), total, strict=True):
                grand += np.bincount(cell, amounts[rows], grand.size).reshape(grand.shape)
    for field, total in zip(fields, sums, strict=True):
        edges = [-NO_NUMBER, *knots[field][0][1:].tolist(), NO_NUMBER]
        before, (low, high) = total.cumsum(axis=-1) - total, np.triu_indices(len(edges), 1)
        precision, pull = before[..., high] - before[..., low]
        all_precision, all_pull = total.sum(axis=-1, keepdims=True)
        share = ratio(precision, all_precision)
        scores = support(np.abs(precision * (1 - share)), pull - share * all_pull, BAND_SCALE).sum(axis=0)
        best = scores.argmax()
        band = Column(field, low=edges[low[best]], high=edges[high[best]])
        yield scores[best] - math.log(len(edges) * len(fields) * 4), (band,)


def carried_over(terms: list[Term], candidates: Candidates, table: Table) -> list[Term]:
    """An earlier fit's finer terms, made anew from what this table holds: nothing else may stay."""
    known = set(candidates.columns)
    banded = sorted({c.field for term in terms for c in term if c.is_band} & candidates.knots.keys())
    numbers = dict(zip(banded, table.grid([(field, None) for field in banded]), strict=True))

    def nearest(bound: float, line: Array) -> float:
        line = line[line <= LARGEST]
        return bound if abs(bound) > LARGEST else float(line[np.abs(line - bound).argmin()])

    def renewed(column: Column) -> Column | None:
        if column.is_band and column.field in numbers:
            line = numbers[column.field]
            return column._replace(low=nearest(column.low, line), high=nearest(column.high, line))
        return column if column in known else None

    anew = [tuple(filter(None, map(renewed, term))) for term in terms]
    return list(dict.fromkeys(new for new, old in zip(anew, terms, strict=True) if len(new) == len(old)))
