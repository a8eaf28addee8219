"""Checking a finished map against ground truth, pixel by pixel."""

from collections.abc import Mapping
from os import PathLike

import dask.array as da
import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from refclean.errors import OptionError, ReferenceDataError, listing
from refclean.mapping.areas import map_difference
from refclean.mapping.layers import codes_of, legend_of, map_colours
from refclean.rasters.bands import stack_bands
from refclean.rasters.class_names import class_names
from refclean.rasters.cube import open_cube
from refclean.rasters.grid import earth_crs, geobox_of, on_grid
from refclean.rasters.sources import span
from refclean.reference.alignment import in_crs_of, no_overlap, repaired
from refclean.reference.coverage import Coverage, cover
from refclean.reference.labels import Label, clean_labels, label_codes, sorted_classes
from refclean.reference.legend import colour_attrs
from refclean.validation.accuracy import Accuracy, joined

Codes = NDArray[np.uint16]

# A raster with more values than this holds measurements, not classes.
_MOST_CLASSES = 1000


class Assessment(Accuracy):
    """What `assess` returns. Every pixel that has both a true and a mapped class counts once.

    Attributes
    ----------
    truth, result
        Class maps of the checked area, with one legend and 0 for no class.
    classes
        The map's classes, then any that only the truth has.
    unmapped
        How many pixels of the truth are nodata on the map, and so are not scored.
    """

    def __init__(self, truth: xr.DataArray, result: xr.DataArray) -> None:
        classes = list(truth.attrs["legend"].values())
        counts = np.zeros((len(classes) + 1,) * 2, np.int64)
        np.add.at(counts, (truth.values, result.values), 1)
        true, mapped = np.nonzero(counts[1:, 1:])
        super().__init__(true, mapped, counts[true + 1, mapped + 1], classes)
        self.truth, self.result, self.unmapped = truth, result, int(counts[1:, 0].sum())

    @property
    def difference(self) -> xr.DataArray:
        """A map of where the result is right (1) and wrong (2)."""
        difference = map_difference(self.truth, self.result).compute()
        return difference.assign_attrs(legend={1: "right", 2: "wrong"})

    def by_class(self) -> pd.DataFrame:
        """Each class's user's and producer's accuracy, F1 and true ``pixels``."""
        return super().by_class().assign(pixels=self.confusion().sum(axis=1).to_numpy())

    def _summary(self) -> tuple[str, pd.DataFrame]:
        scores, table = super()._summary()
        rest = f" The map has no data for {self.unmapped:,} more." if self.unmapped else ""
        return f"{scores}, on {self.weights.sum():,} pixels.{rest}", table


def assess(
    map: xr.DataArray,
    truth: gpd.GeoDataFrame | xr.DataArray | str | PathLike[str],
    *,
    legend: Mapping[int, Label] | None = None,
    exclude: gpd.GeoDataFrame | gpd.GeoSeries | None = None,
) -> Assessment:
    """Score a map against ground truth from another area than it was trained on.

    Classes are matched by label. Only the part of the map that the truth covers is computed.

    Parameters
    ----------
    map
        From `Model.predict`.
    truth
        Polygons from `read_reference`, or a raster of class codes, in any CRS and on any grid.
        A pixel that polygons of two classes claim is not scored.
    legend
        The label of each of a truth raster's codes; other codes are not scored. By default it is
        the raster's own class names, or else every code but 0 is its own label.
    exclude
        Polygons whose pixels are not scored: the training polygons or the training area.
    """
    mapped, grid = legend_of(map), geobox_of(map)
    if isinstance(truth, gpd.GeoDataFrame):
        places, labels = _from_polygons(truth, grid)
    else:
        # A map that was trained on the truth's codes has no use for their names.
        by_code = not any(isinstance(label, str) for label in mapped.values())
        names = {} if legend or by_code else class_names(truth)
        places, labels = _from_raster(truth, grid, legend, names)
    classes, theirs = joined(list(mapped.values()), labels)
    if (theirs >= len(mapped)).all():
        raise ReferenceDataError(
            f"The truth has the classes {listing(labels)} and the map {listing(mapped.values())}, "
            "with none in common. For a raster, name its codes with legend={code: label}.",
            option="legend",
        )
    true = np.r_[0, theirs + 1].astype(np.uint16)[places]
    if exclude is not None:
        left_out = _cover(exclude, grid, must_overlap=False)
        true[left_out.rows, left_out.cols] = 0
    if not true.any():
        raise ReferenceDataError("No pixel is left to check: all are excluded or contested.")

    window = span(np.flatnonzero(true.any(axis=1))), span(np.flatnonzero(true.any(axis=0)))
    place_of = np.zeros(max(mapped) + 1, np.uint16)
    place_of[list(mapped)] = np.arange(len(mapped)) + 1
    result = place_of[np.asarray(codes_of(map[window]))]
    if not result[true[window] > 0].any():
        raise ReferenceDataError("The map is nodata wherever the truth has a class.")
    colours = {str(label): colour for label, colour in map_colours(map).items()}
    named = {"legend": dict(enumerate(classes, 1)), **colour_attrs(colours)}
    return Assessment(
        *(on_grid(codes, grid[window]).assign_attrs(named) for codes in (true[window], result))
    )


def _cover(polygons: gpd.GeoDataFrame, grid: GeoBox, *, must_overlap: bool) -> Coverage:
    crs = earth_crs(polygons.crs)
    geometry = repaired(polygons.geometry.to_numpy(), crs)[0]
    coverage = cover(in_crs_of(grid, geometry, crs), grid)
    if must_overlap and not len(coverage.owner):
        raise no_overlap([grid], geometry, crs)
    return coverage


def _from_polygons(reference: gpd.GeoDataFrame, grid: GeoBox) -> tuple[Codes, list[Label]]:
    """Return each pixel's place in a list of labels, from 1, and that list."""
    if "label" not in reference:
        raise OptionError("The polygons have no 'label'. Read them with read_reference.")
    own = clean_labels(reference["label"])
    labels = sorted_classes(own)
    coverage = _cover(reference, grid, must_overlap=True)
    claims = label_codes(own, labels)[coverage.owner] + 1
    rows, cols, claims = (part[claims > 0] for part in (coverage.rows, coverage.cols, claims))
    places = np.zeros(grid.shape, np.uint16)
    places[rows, cols] = claims
    contested = places[rows, cols] != claims
    places[rows[contested], cols[contested]] = 0
    return places, labels


def _from_raster(
    raster: xr.DataArray | str | PathLike[str],
    grid: GeoBox,
    legend: Mapping[int, Label] | None,
    names: Mapping[int, Label],
) -> tuple[Codes, list[Label]]:
    """Return each pixel's place in a list of labels, from 1, and that list."""
    blank = on_grid(da.zeros(grid.shape.yx, chunks=1024, dtype=np.float32), grid)
    both = stack_bands(blank, open_cube(raster))
    if len(both) != 2:
        raise ReferenceDataError(f"A truth raster has one band, and this has {len(both) - 1}.")
    values = both[1].values
    legend = legend or getattr(raster, "attrs", {}).get("legend")
    if not legend:
        codes = np.unique(values[np.isfinite(values) & (values != 0)])
        if len(codes) > _MOST_CLASSES or (codes % 1).any():
            raise ReferenceDataError(
                f"A truth raster holds class codes, but this one holds {listing(codes, most=3)}."
            )
        legend = {code: names.get(int(code), int(code)) for code in codes}
    places = np.zeros(grid.shape, np.uint16)
    for place, code in enumerate(legend, 1):
        places[values == code] = place
    return places, list(legend.values())
