"""Accuracy and class areas from a probability sample of validation points."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from refclean.core.findings import note
from refclean.core.types import FilePath, Floats, Mask
from refclean.errors import ReferenceDataError, listing
from refclean.mapping.areas import class_areas
from refclean.mapping.layers import NODATA, codes_of, legend_of
from refclean.rasters.grid import geobox_of, on_grid
from refclean.reference.labels import Label, clean_labels
from refclean.reference.numbers import numbers
from refclean.reference.reading import read_reference
from refclean.stacks.extraction import extract
from refclean.stacks.samples import Samples
from refclean.validation.accuracy import Accuracy, Summarised, joined

#: The half-width of a 95% interval, in standard errors.
Z = ndtri(0.975)
#: Errors can hide where no point lands. A margin is therefore at least the ground that so many
#: points stand for, which all would miss 8 times in 100.
_UNSEEN_POINTS = 2.5
#: The columns in which `sample_map` records its strata.
_DRAWN_FROM = ["map_class", "class_area"]
#: Two maps are of the same ground if their areas differ by less than this share.
_SAME_GROUND = 0.001


@dataclass(frozen=True, repr=False)
class AreaEstimate(Summarised):
    """What `estimate_areas` returns. Each ``margin`` is half the width of a 95% interval.

    Attributes
    ----------
    accuracy, margin
        Overall accuracy, weighted by area.
    by_class
        ``mapped`` and estimated ``area``, ``users_accuracy`` and ``producers_accuracy``, the last
        three each with a margin.
    counts
        Points by map class (rows) and reference class (columns).
    unit
        Of the areas: hectares, or pixels for a map without a CRS.
    """

    accuracy: float
    margin: float
    by_class: pd.DataFrame
    counts: pd.DataFrame
    unit: str

    def _summary(self) -> tuple[str, pd.DataFrame]:
        return (
            f"Accuracy {self.accuracy:.1%} ± {self.margin:.1%} from "
            f"{self.counts.to_numpy().sum()} points. Areas are in {self.unit}; margins are for 95%."
        ), self.by_class


def estimate_areas(map: xr.DataArray, sample: gpd.GeoDataFrame | FilePath) -> AreaEstimate:
    """Estimate a map's accuracy and each class's true area, with confidence intervals.

    These are the stratified estimators of Olofsson and others (2014), with the map's classes as
    strata. Points from `sample_map` keep their own strata, so they also serve for a later map of
    the same ground.

    Parameters
    ----------
    map
        A class map.
    sample
        Points from `sample_map` or `read_reference`, or their file, whose ``label`` says what is
        really there. They must have been drawn at random, over the whole map or within each of its
        classes. Training plots are not such a sample. A polygon counts as the point in its middle.
    """
    if not isinstance(sample, gpd.GeoDataFrame):
        sample = read_reference(sample, label="label")
    if {"site", "runner_up"} <= set(sample):
        raise ReferenceDataError(
            "These sites were chosen by suggest_sites for being difficult, so they would give "
            "wrong areas and too low an accuracy. Draw random points with sample_map."
        )
    areas = class_areas(map)
    unit = "hectares" if "hectares" in areas else "pixels"
    points, labels = _points(map, sample)
    mapped = areas[unit].reindex(labels, fill_value=0).to_numpy(dtype=float)
    strata = _strata(points, pd.Series(mapped, labels), mapped.sum() / areas["pixels"].sum())
    sizes = strata["area"].groupby(strata["name"]).transform("size")
    weights = (strata["area"] / sizes).to_numpy()
    score = Accuracy(points["true"].to_numpy(), points["mapped"].to_numpy(), weights, labels)

    def margins(values: Floats | Mask, point: Floats) -> Floats:
        """Of the totals of ``(point, column)`` values, to which an unseen point adds ``point``."""
        weighed = pd.DataFrame(values * weights[:, None]).groupby(strata["name"].to_numpy())
        variances = weighed.var().mul(weighed.size(), axis=0).sum().to_numpy()
        return np.maximum(Z * np.sqrt(variances), _UNSEEN_POINTS * point)

    is_true, is_mapped = np.eye(len(labels), dtype=bool)[[score.reference, score.predicted]]
    is_right, users, producers = is_true & is_mapped, score.users_accuracy, score.producers_accuracy
    area, heaviest = weights @ is_true, weights.max(keepdims=True)
    own = (weights[:, None] * is_mapped).max(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = margins(is_right - producers * is_true, np.maximum(producers * heaviest, own))
        columns = {
            "mapped": mapped,
            "area": area,
            "area_margin": margins(is_true, heaviest),
            "users_accuracy": users,
            "users_margin": margins(is_right - users * is_mapped, own) / (weights @ is_mapped),
            "producers_accuracy": producers,
            "producers_margin": np.minimum(found / area, 1),
        }
    [margin] = margins(is_right.any(axis=1)[:, None], heaviest) / weights.sum()
    names, counts = pd.Index(labels, name="label"), is_mapped.T.astype(int) @ is_true
    table = pd.DataFrame(counts, names.rename("map"), names.rename("reference"))
    return AreaEstimate(score.accuracy, float(margin), pd.DataFrame(columns, names), table, unit)


def _points(map: xr.DataArray, sample: gpd.GeoDataFrame) -> tuple[pd.DataFrame, list[Label]]:
    """The usable points, with their ``true`` and ``mapped`` class as places in a list of labels."""
    if "label" in sample and sample["label"].isna().all():
        raise ReferenceDataError("No point has a label yet. Fill the column 'label' first.")
    legend, codes = legend_of(map), codes_of(map)
    values = np.where(codes == NODATA, np.nan, codes).astype(np.float32)[None]
    middles = sample.set_geometry(sample.representative_point())
    stack = extract(on_grid(values, geobox_of(map), band=["class"]), middles)
    found = Samples.of(stack)
    if not (used := stack.indexes["polygon"].isin(found.ids)).all():
        left_out = sample.get("site", sample.index)[~used]
        note(f"Left out points with no label or off the map: {listing(left_out)}.")
    labels, places = joined(list(legend.values()), found.classes)
    if unmapped := labels[len(legend) :]:
        note(
            f"The map has no class {listing(unmapped)}, so it is wrong at points with that label.",
            fix="Mend any misspelling. For classes that were merged, use review.in_legend(points).",
        )
    mapped = pd.Index(legend).get_indexer(found.values[found.starts[:-1], 0])
    points = pd.DataFrame(sample.filter(_DRAWN_FROM)[used]).reset_index(drop=True)
    return points.assign(true=places[found.codes], mapped=mapped), labels


def _strata(points: pd.DataFrame, mapped: pd.Series, pixel: float) -> pd.DataFrame:
    """The ``name`` and ``area`` of the class that each point was drawn from."""
    areas = mapped.set_axis(mapped.index.map(str))
    names = areas.index[points["mapped"]]
    if set(_DRAWN_FROM) <= set(points):
        drawn = pd.Index(clean_labels(points["map_class"])).map(str)
        then = pd.Series(numbers(points["class_area"])).groupby(drawn).first()
        if np.isclose(then.sum(), areas.sum(), rtol=_SAME_GROUND):
            names, areas = drawn, then
        elif (drawn != names).any():
            raise ReferenceDataError(
                f"The points were drawn from another map, whose classes cover {then.sum():,.6g} "
                f"where this one has {areas.sum():,.6g}. Use a map of the same ground, and label "
                "points in every class."
            )
    sizes = names.value_counts().reindex(areas.index, fill_value=0)
    if (thin := sizes < np.where(areas > 1.5 * pixel, 2, areas > 0)).any():
        raise ReferenceDataError(
            f"Fewer than two points lie on the map's class {listing(areas.index[thin])}, so "
            "what is really there cannot be estimated. Draw points within every mapped class."
        )
    return pd.DataFrame({"name": names, "area": areas[names].to_numpy()})
