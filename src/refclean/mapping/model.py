"""A trained classifier that knows its bands and classes, and maps a cube."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from refclean.data.band_coords import along_band, band_coords, band_positions
from refclean.data.bands import optional_bands, valid_pixels
from refclean.data.cube import geobox_of, on_grid, open_cube, source_files
from refclean.data.labels import Label
from refclean.data.samples import PIXEL_CAP, Samples
from refclean.data.stack import classes_of
from refclean.errors import StackError, listing
from refclean.models.registry import ModelSpec, make_estimator, model_name
from refclean.models.trainer import explaining_nan

NODATA = 0


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `train` returns.

    Attributes
    ----------
    estimator
        The fitted classifier. It predicts places in ``trained_codes``.
    classes
        The labels of the map codes 1, 2, ... A class that cleaning emptied keeps its code.
    trained_codes
        The codes of the classes that had polygons to train on.
    bands
        The bands that it needs, with the identity of any transform that made them.
    """

    estimator: Any
    classes: list[Label]
    trained_codes: NDArray[np.integer]
    bands: xr.DataArray
    sources: Sequence[Path] = ()

    @classmethod
    def of(cls, estimator: Any, labels: Sequence[Label], stack: xr.Dataset) -> Self:
        """Wrap a classifier that was fitted on a stack, and predicts places in ``labels``."""
        classes = list(dict.fromkeys([*classes_of(stack), *labels]))
        codes = [classes.index(label) + 1 for label in labels]
        bands = xr.Dataset(coords=along_band(band_coords(stack)))["band"]
        dtype = np.min_scalar_type(len(classes))
        return cls(estimator, classes, np.array(codes, dtype), bands, source_files(stack))

    def predict(self, cube: xr.DataArray) -> xr.DataArray:
        """Classify every pixel of a cube, lazily.

        Bands are matched by name, and a cube from another fit of a transform is refused.

        Returns
        -------
        xarray.DataArray
            ``(y, x)`` class codes on the cube's grid, with 0 for nodata. ``attrs["legend"]``
            gives the label of each code.
        """
        cube = open_cube(cube)
        classify = _Classify(
            _single_threaded(self.estimator),
            band_positions(cube, self.bands),
            optional_bands(self.bands),
            self.trained_codes,
        )
        meta = np.empty((0, 0), self.trained_codes.dtype)
        codes = cube.data.rechunk({0: -1}).map_blocks(
            classify, drop_axis=0, meta=meta, name=f"map-{uuid4().hex}"
        )
        sources = dict.fromkeys(map(str, [*source_files(cube), *self.sources]))
        mapped = on_grid(codes, geobox_of(cube)).rename("class").rio.write_nodata(NODATA)
        return mapped.assign_attrs(legend=dict(enumerate(self.classes, 1)), sources=list(sources))

    def __repr__(self) -> str:
        return (
            f"Model: {model_name(self.estimator)} on {self.bands.size} bands, for the classes "
            f"{listing(self.classes, most=30)}"
        )

    def _repr_html_(self) -> str:
        return f'<p class="tex2jax_ignore mathjax_ignore">{escape(repr(self))}</p>'


def train(
    stack: xr.Dataset, model: ModelSpec = "forest", *, seed: int = 0, max_pixels: int = PIXEL_CAP
) -> Model:
    """Train a classifier on every labelled polygon of a stack.

    Parameters
    ----------
    stack
        Usually ``review.cleaned``.
    model
        ``"forest"``, ``"adaboost"``, ``"xgboost"`` or a scikit-learn classifier, which is copied.
    seed
        Fixes the pixel sample and the classifier's own randomness.
    max_pixels
        A larger polygon gives a random sample of this many pixels, as in the comparison.

    Examples
    --------
    >>> rc.write_map(rc.train(review.cleaned).predict(features), "habitats.tif")  # doctest: +SKIP
    """
    samples = Samples.of(stack).capped(max_pixels, seed=seed)
    present, places = np.unique(samples.codes, return_inverse=True)
    if len(present) < 2:
        raise StackError(
            f"Only the class {listing([samples.classes[present[0]]])} has polygons with pixels. "
            "A classifier needs two."
        )
    estimator = make_estimator(model, seed=seed)
    with explaining_nan(estimator, samples.values):
        estimator.fit(samples.values, places[samples.owner])
    return Model.of(estimator, [samples.classes[code] for code in present], stack)


@dataclass(frozen=True)
class _Classify:
    estimator: Any
    bands: NDArray[np.intp]
    optional: NDArray[np.bool_]
    codes: NDArray[np.integer]

    def __call__(self, chunk: NDArray[np.float32]) -> NDArray[np.integer]:
        values = chunk[self.bands]
        valid = valid_pixels(values, self.optional, axis=0)
        mapped = np.full(valid.shape, NODATA, self.codes.dtype)
        if valid.any():
            pixels = values[:, valid].T
            with explaining_nan(self.estimator, pixels):
                mapped[valid] = self.codes[np.ravel(self.estimator.predict(pixels))]
        return mapped


def _single_threaded(estimator: Any) -> Any:
    """Dask runs chunks side by side, so the classifier should not start threads of its own."""
    if "n_jobs" not in estimator.get_params(deep=False):
        return estimator
    return copy.copy(estimator).set_params(n_jobs=1)
