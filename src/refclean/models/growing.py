"""Grow a whole ensemble: lay out the rows, and hand the builder its trees in batches."""

from threading import Event

import numpy as np
from numpy.typing import NDArray

from refclean.models.builder import Rules, Table, Workspace, grow_trees
from refclean.models.ensemble import NODE, VOTE, Ensemble
from refclean.models.kernels import check_cancel, in_threads, split_evenly

# Rows times bands tried times trees. A batch takes some hundredths of a second.
_WORK_PER_BATCH = 1_500_000
_WORK_WORTH_A_THREAD = 30_000

Batch = tuple[Ensemble, NDArray[np.float64]]


def grow(
    bins: NDArray[np.uint8],
    codes: NDArray[np.intp],
    weights: NDArray[np.float64],
    rules: Rules,
    seeds: NDArray[np.uint64],
    threads: int,
    cancel: Event | None = None,
) -> Batch:
    """Grow a tree for each seed on ``(row, band)`` bins, and return the band importances too.

    ``codes`` count from 0 without gaps. A tree depends on its seed and not on its batch, so the
    result is the same for any number of threads.
    """
    n_classes, n_bands = int(codes.max()) + 1, bins.shape[1]
    table, weights = _lay_out(bins, codes, weights)
    work_per_tree = len(weights) * rules.bands_per_split
    batches = split_evenly(
        len(seeds),
        1 if rules.rate else threads,
        least=_WORK_WORTH_A_THREAD // work_per_tree,
        most=_WORK_PER_BATCH // work_per_tree,
    )

    def bag(batch: slice) -> Batch:
        work = Workspace.allocate(weights, n_bands, n_classes)
        return _grow_batch(table, rules, seeds[batch], work)[0]

    if not rules.rate:
        return _join(in_threads(bag, batches, threads, cancel))
    work, grown = Workspace.allocate(weights, n_bands, n_classes), []
    for batch in batches:
        check_cancel(cancel)
        trees, finished = _grow_batch(table, rules, seeds[batch], work)
        grown.append(trees)
        if finished:
            break
    return _join(grown)


def _lay_out(
    bins: NDArray[np.uint8], codes: NDArray[np.intp], weights: NDArray[np.float64]
) -> tuple[Table, NDArray[np.float64]]:
    """Sort the rows that have weight by class, and scale their weights to at most 1."""
    short_codes, weights = codes.astype(np.uint16), weights / weights.max()
    order = np.argsort(short_codes, kind="stable")
    order = order[weights[order] > 1e-100]  # The builder cubes weights.
    weights = weights[order]
    reach = np.cumsum(weights)
    reach *= len(order) / reach[-1]
    reach[-1] = len(order)
    guide = np.repeat(
        np.arange(len(order), dtype=np.uint32), np.diff(np.ceil(reach).astype(np.intp), prepend=0)
    )
    columns = np.ascontiguousarray(bins.take(order, axis=0).T)
    return Table(columns, short_codes[order], reach, guide), weights


def _grow_batch(
    table: Table, rules: Rules, seeds: NDArray[np.uint64], work: Workspace
) -> tuple[Batch, bool]:
    """Grow some trees, and say whether boosting is over."""
    n_bands, n_rows = table.bins.shape
    room = Ensemble(
        np.empty(len(seeds) * 2 * n_rows, NODE),
        np.empty(len(seeds) * n_rows, VOTE),
        np.empty((len(seeds), 2), np.int64),
        np.empty(len(seeds)),
    )
    gains = np.zeros((len(seeds), n_bands))
    last = grow_trees(table, rules, seeds, work, room, gains)
    grown = slice(last + 1)
    n_nodes, n_votes = room.sizes[grown].sum(axis=0)
    nodes, votes = room.nodes[:n_nodes].copy(), room.votes[:n_votes].copy()
    return (Ensemble(nodes, votes, room.sizes[grown], room.say[grown]), gains[grown]), last < len(
        seeds
    )


def _join(batches: list[Batch]) -> Batch:
    parts, gains = zip(*batches, strict=True)
    trees = Ensemble(*map(np.concatenate, zip(*parts, strict=True)))
    if not trees.say.any():  # Boosting found nothing better than chance: one tree has to do.
        trees.say[0] = 1.0
    return trees, _normalised(trees.say @ _normalised(np.concatenate(gains)))


def _normalised(gains: NDArray[np.float64]) -> NDArray[np.float64]:
    totals = gains.sum(axis=-1, keepdims=True)
    return gains / np.where(totals > 0, totals, 1)
