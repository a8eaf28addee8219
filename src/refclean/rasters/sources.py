"""What lies behind a lazy cube: something that gives windows, or single pixels, on request.

Dask computes whole chunks, but field plots cover a hundredth of one. So the cubes made here are
Dask arrays that know their `Source`, which `pick_pixels` asks for just the pixels it needs. A
window, a choice of bands and a per-pixel transform such as MNF each have a source again.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import isqrt
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from refclean.core.limits import check_grid
from refclean.core.types import Indices, Values
from refclean.rasters.open_files import one_read

#: Turns ``(band, pixel)`` values into ``(new band, pixel)`` values, each pixel on its own.
PixelFunction = Callable[[Values], Values]
#: The same for ``(band, ..., column)`` values, given the numbers of those columns.
ColumnFunction = Callable[[Values, Indices], Values]

CHUNK_BYTES = 16 * 2**20
_NO_VALUES = np.empty((0, 0, 0), np.float32)


class Source(ABC):
    """A ``(band, y, x)`` array of float32, with NaN for nodata, that holds no file open."""

    dtype = _NO_VALUES.dtype
    ndim = 3
    shape: tuple[int, ...]
    #: The files behind it, once it is part of a cube.
    files: Sequence[str] = ()

    @abstractmethod
    def pixels(self, rows: Indices, cols: Indices) -> Values:
        """Read all bands of some pixels that lie in one chunk, as ``(band, pixel)``."""

    def window(self, bands: Indices, rows: slice, cols: slice) -> Values:
        """Read some bands of a window that is not empty, as ``(band, y, x)``."""
        down, across = np.mgrid[rows, cols]
        return self.pixels(down.ravel(), across.ravel())[bands].reshape(-1, *down.shape)

    def overview(self, bands: Indices, rows: slice, cols: slice, step: int) -> Values | None:
        """A window with a value for each ``step`` x ``step`` pixels, if a file has such ready.

        The window's sides are multiples of ``step``.
        """
        return None

    def __getitem__(self, key: tuple[Any, ...]) -> Values:
        """Serve the slices and integers that Dask asks for."""
        key = (*key, *[slice(None)] * (self.ndim - len(key)))
        wanted = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        shape = [len(axis) for axis in wanted if axis.ndim]
        if 0 in shape:
            return np.empty(shape, self.dtype)
        bands, rows, cols = map(np.atleast_1d, wanted)
        steps = [getattr(part, "step", None) for part in key[1:]]
        with one_read():
            window = self.window(bands, span(rows), span(cols))
        return window[:, :: steps[0], :: steps[1]].reshape(shape)


def span(indices: Indices) -> slice:
    """The shortest slice that holds all the indices."""
    return slice(int(indices.min()), int(indices.max()) + 1)


def groups(keys: NDArray[np.integer]) -> list[Indices]:
    """Gather the positions that have the same key, in order of key."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def lazy(source: Source, chunks: Any) -> da.Array:
    """Wrap a source in a Dask array, with all bands in each chunk and ``chunks`` along y and x."""
    check_grid(source.shape, "The cube")
    return _SourceArray(da.from_array(source, (-1, *chunks), **new_array()), source)


def source_of(array: da.Array) -> Source | None:
    """Return an array's source, if it has one. Assigning to an array gives it another name."""
    return array.source_by_name.get(array.name) if isinstance(array, _SourceArray) else None


def map_pixels(array: da.Array, function: PixelFunction, n_bands: int) -> da.Array:
    """Apply a picklable function to every pixel lazily, giving ``n_bands`` new bands."""
    return map_columns(array, partial(_flattened, function), n_bands)


def map_columns(array: da.Array, function: ColumnFunction, n_bands: int) -> da.Array:
    """As `map_pixels`, for a function that depends on a pixel's column."""
    if source := source_of(array):
        return lazy(_Mapped(source, function, (n_bands, *array.shape[1:])), array.chunks[1:])
    cols, chunks = da.arange(array.shape[2], chunks=array.chunks[2:]), (n_bands, *array.chunks[1:])
    return da.map_blocks(function, array.rechunk({0: -1}), cols, chunks=chunks, **new_array())


def join_bands(arrays: Sequence[da.Array]) -> da.Array:
    """Join arrays on one grid along their bands."""
    n_bands = sum(map(len, arrays))
    # Chunks that suit one band would be too large for all. Tiles shrink to sides that the
    # usual blocks of a file divide, and strips keep their width. Each array may be a file to open
    # for every chunk, so a chunk of many has more pixels, also when more bands join it later.
    (_, height, width), first = arrays[0].chunksize, source_of(arrays[0])
    room = CHUNK_BYTES * min(max(len(arrays), len(first.files if first else ()), 2) // 2, 4)
    pixels = room // (4 * n_bands)
    if min(width, getattr(first, "block", (height, width))[1]) < arrays[0].shape[2]:
        side = isqrt(pixels) // 512 * 512 or (512 if n_bands <= 128 else 256)
        chunks = min(height, side), min(width, side)
    else:
        chunks = min(height, max(16, pixels // width // 16 * 16)), width
    parts = [source for array in arrays if (source := source_of(array))]
    if len(parts) == len(arrays):
        return lazy(_Joined(parts, (n_bands, *arrays[0].shape[1:])), chunks)
    return da.concatenate([array.rechunk((-1, *chunks)) for array in arrays]).rechunk({0: -1})


def new_array() -> dict[str, Any]:
    """Options that save Dask from hashing a source or function, and from trying it out."""
    return {"name": f"cube-{uuid4().hex}", "meta": _NO_VALUES}


def _flattened(function: PixelFunction, values: Values, _cols: Indices) -> Values:
    return function(values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


class _SourceArray(da.Array):
    """A Dask array that hands its source on to its cuts and copies, and to nothing else."""

    source_by_name: dict[str, Source | None]

    def __new__(cls, plain: da.Array, source: Source | None) -> "_SourceArray":
        self = super().__new__(cls, plain.__dask_graph__(), plain.name, plain.chunks, plain.dtype)
        self.source_by_name = {self.name: source}
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _SourceArray, (super().copy(), source_of(self))

    def copy(self) -> da.Array:
        return _SourceArray(super().copy(), source_of(self))

    def __getitem__(self, key: Any) -> da.Array:
        cut, source = super().__getitem__(key), source_of(self)
        if cut is self or not source or cut.ndim != 3 or not cut.size:
            return cut
        match (*key, slice(None), slice(None)) if isinstance(key, tuple) else (key, *np.s_[:, :]):
            case (
                slice() | list() | np.ndarray() as some,
                slice(step=None | 1) as rows,
                slice(step=None | 1) as cols,
                *_,
            ):
                top, left = rows.indices(self.shape[1])[0], cols.indices(self.shape[2])[0]
                part = _Part(source, np.arange(len(self))[some], top, left, cut.shape)
                part.files = source.files
                return lazy(part, cut.chunks[1:])
        return cut


@dataclass(eq=False)
class _Part(Source):
    parent: Source
    bands: Indices
    top: int
    left: int
    shape: tuple[int, ...]

    def window(self, bands: Indices, rows: slice, cols: slice) -> Values:
        return self.parent.window(self.bands[bands], *self._in_parent(rows, cols))

    def overview(self, bands: Indices, rows: slice, cols: slice, step: int) -> Values | None:
        return self.parent.overview(self.bands[bands], *self._in_parent(rows, cols), step)

    def _in_parent(self, rows: slice, cols: slice) -> tuple[slice, slice]:
        rows = slice(self.top + rows.start, self.top + rows.stop)
        return rows, slice(self.left + cols.start, self.left + cols.stop)

    def pixels(self, rows: Indices, cols: Indices) -> Values:
        return self.parent.pixels(self.top + rows, self.left + cols)[self.bands]


@dataclass(eq=False)
class _Mapped(Source):
    parent: Source
    function: ColumnFunction
    shape: tuple[int, ...]

    def window(self, bands: Indices, rows: slice, cols: slice) -> Values:
        return self.function(self.parent[:, rows, cols], np.arange(cols.start, cols.stop))[bands]

    def overview(self, bands: Indices, rows: slice, cols: slice, step: int) -> Values | None:
        coarse = self.parent.overview(np.arange(self.parent.shape[0]), rows, cols, step)
        columns = np.arange(cols.start, cols.stop, step)
        return None if coarse is None else self.function(coarse, columns)[bands]

    def pixels(self, rows: Indices, cols: Indices) -> Values:
        return self.function(self.parent.pixels(rows, cols), cols)


@dataclass(eq=False)
class _Joined(Source):
    parts: Sequence[Source]
    shape: tuple[int, ...]

    def window(self, bands: Indices, rows: slice, cols: slice) -> Values:
        values = np.empty((len(bands), rows.stop - rows.start, cols.stop - cols.start), self.dtype)
        for part in self.parts:
            if (own := (bands >= 0) & (bands < part.shape[0])).any():
                values[own] = part.window(bands[own], rows, cols)
            bands = bands - part.shape[0]
        return values

    def overview(self, bands: Indices, rows: slice, cols: slice, step: int) -> Values | None:
        places = [(part, band) for part in self.parts for band in np.arange(part.shape[0])[:, None]]
        layers = [places[n][0].overview(places[n][1], rows, cols, step) for n in bands]
        found = [layer for layer in layers if layer is not None]
        return np.concatenate(found) if len(found) == len(bands) else None

    def pixels(self, rows: Indices, cols: Indices) -> Values:
        return np.concatenate([part.pixels(rows, cols) for part in self.parts])
