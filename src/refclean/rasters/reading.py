"""Reading the pixels of a raster file.

This is the one module that uses private parts of rasterio, which pyproject.toml pins for it.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import isqrt
from typing import Any

import dask.array as da
import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window

from refclean.core.types import Indices, Values
from refclean.errors import RasterError
from refclean.rasters.masks import Masks
from refclean.rasters.open_files import kept
from refclean.rasters.sources import CHUNK_BYTES, Source, groups, lazy, span
from refclean.rasters.stored import Bands, band_table, decoded

_GDAL_OPTIONS = {
    # Uncompressed GeoTIFF is read by the window instead of by the block: through a memory
    # map where the system allows it, and directly elsewhere.
    "GTIFF_VIRTUAL_MEM_IO": True,
    "GTIFF_DIRECT_IO": True,
    # GDAL would otherwise leave a file of its own beside a compressed input.
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": False,
    # Read in one piece, a truncated raw file is filled up with zeros. Line by line, it fails.
    "GDAL_ONE_BIG_READ": False,
}
# Copying this much takes about as long as asking GDAL for another window.
_CELL_BYTES = 2**18
# Warning filters are global, so only one thread at a time may change them.
_OPENING = threading.Lock()


def quietly() -> warnings.catch_warnings:
    """A scan without georeferencing is no fault."""
    return warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning)


@contextmanager
def opened(path: str) -> Iterator[rasterio.DatasetReader]:
    """Open a raster with GDAL. A failure, also while reading, names the file."""
    try:
        with kept(path, _open) as dataset:
            yield dataset
    except (RasterioIOError, CPLE_BaseError) as error:
        raise RasterError(
            f"{path} cannot be read as a raster. If it is one, it may be truncated or damaged: "
            f"copy it again. GDAL says: {error.__cause__ or error}"
        ) from error


@contextmanager
def _open(path: str) -> Iterator[rasterio.DatasetReader]:
    with rasterio.Env(**_GDAL_OPTIONS):
        with _OPENING, quietly():
            dataset = rasterio.open(path)
        with dataset:
            yield dataset


def layout_of(dataset: rasterio.DatasetReader) -> tuple[Any, ...]:
    """What says where a file's values lie and what they mean. A GIS may add statistics."""
    tags = {key: text for key, text in dataset.tags(1).items() if not key.startswith("STATISTICS")}
    return dataset.shape, dataset.transform, dataset.descriptions, dataset.dtypes, tags


@dataclass(eq=False)
class FileSource(Source):
    """Some bands of a file, which is best read in whole blocks of ``block`` rows and columns."""

    path: str
    shape: tuple[int, ...]
    block: tuple[int, int]
    bands: Bands = field(default_factory=lambda: band_table(0), kw_only=True)

    def array(self, bands: Bands) -> da.Array:
        """Give these bands lazily, in chunks of about `CHUNK_BYTES`."""
        pixels, (down, across) = CHUNK_BYTES // (4 * len(bands)), self.block
        width = min(self.shape[2], across * max(1, isqrt(pixels) // across))
        height = down * max(1, max(8, pixels // width) // down)
        some = replace(self, shape=(len(bands), *self.shape[1:]), bands=bands)
        return lazy(some, (height, width))


@dataclass(eq=False)
class GdalFile(FileSource):
    """Any file that GDAL reads.

    It is opened for each read of the cube. That keeps threads apart, and frees GDAL's block cache.
    """

    #: A type that holds the values of every band, and NaN too if there are masks.
    stored_type: np.dtype
    by_pixel: bool
    masks: Masks
    #: The `layout_of` the file when it was first opened.
    layout: tuple[Any, ...]

    def window(self, bands: Indices, rows: slice, cols: slice) -> Values:
        # Through its memory map, GDAL garbles a read of all bands that are not in their order.
        rising, order = np.unique(bands, return_inverse=True)
        with self._opened() as dataset:
            values = decoded(self._read(dataset, rising, rows, cols), self.bands[rising])
        return values if np.array_equal(rising, bands) else values[order]

    def overview(self, bands: Indices, rows: slice, cols: slice, step: int) -> Values | None:
        rising, order = np.unique(bands, return_inverse=True)
        with self._opened() as dataset:
            if not dataset.overviews(1):
                return None
            return decoded(self._read(dataset, rising, rows, cols, step), self.bands[rising])[order]

    def pixels(self, rows: Indices, cols: Indices) -> Values:
        picked = np.empty((len(rows), len(self.bands)), self.stored_type).T
        side = max(32, isqrt(_CELL_BYTES // (len(self.bands) * picked.itemsize)))
        with self._opened() as dataset:
            # Pixels within one cell are read as one window.
            by_window = dataset.driver == "GTiff" and dataset.compression is None
            height, width = (side, side) if by_window else self.block
            for group in groups(rows // height * self.shape[2] + cols // width):
                down, across = span(rows[group]), span(cols[group])
                stored = self._read(dataset, slice(None), down, across)
                picked[:, group] = stored[:, rows[group] - down.start, cols[group] - across.start]
        return decoded(picked, self.bands)

    @contextmanager
    def _opened(self) -> Iterator[rasterio.DatasetReader]:
        with opened(self.path) as dataset:
            if layout_of(dataset) != self.layout:
                raise RasterError(
                    f"{self.path} has been replaced by a raster with other bands, classes or "
                    "another grid since it was opened. Open it again."
                )
            yield dataset

    def _read(
        self,
        dataset: rasterio.DatasetReader,
        bands: Indices | slice,
        rows: slice,
        cols: slice,
        step: int = 1,
    ) -> NDArray[Any]:
        """Return a window's stored values, laid out as in the file, with NaN where it is masked."""
        indexes = (self.bands["number"][bands] + 1).tolist()
        window = Window(cols.start, rows.start, cols.stop - cols.start, rows.stop - rows.start)
        size = window.height // step, window.width // step
        if self.by_pixel:
            stored = np.empty((*size, len(indexes)), self.stored_type).transpose(2, 0, 1)
        else:
            stored = np.empty((len(indexes), *size), self.stored_type)
        # read() checks its arguments in time that grows with the square of the band count:
        # for a plot of 200 bands, a hundred times as long as the reading that it wraps.
        dataset._read(indexes, stored, window, self.stored_type)
        self.masks.apply(stored, dataset, indexes, window)
        return stored
