"""Going through a lazy ``(band, y, x)`` array: chunk by chunk, or to some of its pixels."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise, product, starmap
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from refclean.core.scheduling import results
from refclean.core.types import Indices, Values
from refclean.rasters.open_files import one_read
from refclean.rasters.sources import CHUNK_BYTES, Source, groups, source_of, span

_ALL = slice(0, np.inf)


class Chunk(NamedTuple):
    """A chunk's row and column among the chunks, and its pixels. It has all bands."""

    place: tuple[int, int]
    rows: slice
    cols: slice


def chunks_of(array: da.Array, rows: slice = _ALL, cols: slice = _ALL) -> list[Chunk]:
    """List, row by row, the chunks that reach into a window."""

    def along(sizes: Sequence[int], wanted: slice) -> list[tuple[int, slice]]:
        parts = enumerate(starmap(slice, pairwise(accumulate(sizes, initial=0))))
        return [(n, p) for n, p in parts if p.start < wanted.stop and p.stop > wanted.start]

    down, across = map(along, array.chunks[1:], (rows, cols))
    return [Chunk((i, j), y, x) for (i, y), (j, x) in product(down, across)]


def walk(
    array: da.Array,
    function: Callable[[Any], Any] | None = None,
    chunks: Sequence[Chunk] | None = None,
    *,
    at_once: int | None = None,
) -> Iterator[tuple[Chunk, Any]]:
    """Yield every chunk, or some, with ``function`` of its values. See `results` for the order."""
    blocks = array.rechunk({0: -1}).to_delayed(optimize_graph=chunks is None)[0]
    chunks = chunks_of(array) if chunks is None else chunks
    task = dask.delayed(function) if function else lambda block: block
    return results(chunks, lambda chunk: task(blocks[chunk.place]), at_once)


def samples(array: Any) -> Iterator[Values]:
    """Yield ``(band, pixel)`` values from all over a cube or stack, for a short search."""
    if isinstance(array, np.ndarray):
        yield from np.array_split(array, array.nbytes // CHUNK_BYTES + 1, axis=1)
        return
    chunks = chunks_of(array)
    np.random.default_rng(0).shuffle(chunks)
    for _, values in walk(array, chunks=chunks, at_once=1):
        yield values.reshape(len(values), -1)


def pick_pixels(
    array: da.Array, rows: Indices, cols: Indices, *, at_once: int | None = None
) -> Values:
    """Read ``(pixel, band)`` values: from the source, or else from the chunks that hold them."""
    starts = [np.cumsum([0, *sizes]) for sizes in array.chunks[1:]]
    down, across = (
        np.searchsorted(start, indices, side="right") - 1
        for start, indices in zip(starts, (rows, cols), strict=True)
    )
    source = source_of(array)
    shared = dask.delayed(source, name=f"shared-{array.name}", traverse=False)
    read = dask.delayed(_read if source else _take)
    blocks = None if source else array.rechunk({0: -1}).to_delayed(optimize_graph=False)[0]

    def task(group: Indices) -> Any:
        if blocks is None:
            return read(shared, rows[group], cols[group])
        i, j = down[group[0]], across[group[0]]
        return read(blocks[i, j], rows[group] - starts[0][i], cols[group] - starts[1][j])

    picked = np.empty((len(rows), len(array)), np.float32)
    for group, values in results(groups(down * len(starts[1]) + across), task, at_once):
        picked[group] = values.T
    return picked


def _read(source: Source, rows: Indices, cols: Indices) -> Values:
    """Pixels that are as many as the window round them has, as of a finer grid, are read by it."""
    down, across = span(rows), span(cols)
    if len(rows) < (down.stop - down.start) * (across.stop - across.start):
        with one_read():
            return source.pixels(rows, cols)
    return _take(source[:, down, across], rows - down.start, cols - across.start)


def _take(values: Values, rows: Indices, cols: Indices) -> Values:
    return values[:, rows, cols]
