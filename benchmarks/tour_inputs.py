"""Simulated inputs of any size for the tour, written to the working folder."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio.transform import from_origin

CLASSES, FIELD, METRES = 10, 12, 10
WEST, NORTH = 400_000, 5_800_000
_CLOUD, _CLEAR = 9, 4


def write_mosaic(fields: int) -> None:
    """Write ``mosaic.tif``, compressed and with overviews, and ``fields.gpkg``."""
    rng = np.random.default_rng(21)
    classes = _write_fields(fields, rng)
    with _raster("mosaic.tif", fields, 20, interleave="band") as raster:
        for band in raster.indexes:
            raster.write(_counts(rng.normal(size=CLASSES)[classes], rng), band)
            raster.update_tags(band, wavelength=400 + 30 * band, wavelength_units="nm")
        raster.build_overviews([2, 4, 8])


def write_season(fields: int) -> None:
    """Write a Sentinel-2 file for each of 30 dates into ``season``, and ``fields.gpkg``."""
    rng = np.random.default_rng(22)
    classes, phases = _write_fields(fields, rng), rng.uniform(0, 2 * np.pi, (4, CLASSES))
    Path("season").mkdir()
    for step, date in enumerate(pd.date_range("2021-01-05", periods=30, freq="12D")):
        with _raster(f"season/S2_{date:%Y%m%d}.tif", fields, 5) as raster:
            raster.descriptions = "B02", "B03", "B04", "B08", "SCL"
            bands = [_counts(np.sin(step / 5 + phase)[classes], rng) for phase in phases]
            sky = np.where(rng.random(classes.shape) < 0.3, _CLOUD, _CLEAR)
            raster.write(np.array([*bands, _in_pixels(sky)], np.uint16))


def write_long_table(samples: int) -> None:
    """Write ``long.csv``, with a row for each sample on each of 30 dates."""
    rng = np.random.default_rng(23)
    sample, step = np.indices((samples, 30)).reshape(2, -1)
    crop, (lon, lat) = rng.integers(CLASSES, size=samples), rng.uniform(10, 12, (2, samples))
    date = np.datetime64("2021-01-05") + 12 * step
    table = pd.DataFrame({"sample": sample, "crop": crop[sample], "date": date})
    table = table.assign(longitude=lon[sample], latitude=lat[sample])
    for shift, name in enumerate(("NDVI", "EVI")):
        table[name] = 0.3 * np.sin(step / 5 + crop[sample] + shift) + rng.normal(
            0.4, 0.1, len(step)
        )
    table[rng.random(len(table)) > 0.2].round(5).to_csv("long.csv", index=False)


def _write_fields(fields: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a plot in half of so many fields a side. Some are mislabelled, and some straddle two."""
    classes = rng.integers(CLASSES, size=(fields, fields))
    row, col = np.nonzero(rng.random(classes.shape) < 0.5)
    true, count = classes[row, col], len(row)
    label = np.where(rng.random(count) < 0.1, rng.integers(CLASSES, size=count), true)
    straddles = rng.random(count) < 0.05
    x, y = FIELD * METRES * np.array([col + 0.5 + 0.35 * straddles, row + 0.5])
    plots = shapely.buffer(shapely.points(WEST + x, NORTH - y), METRES * rng.uniform(2, 4, count))
    names = np.char.add("class ", np.arange(CLASSES).astype(str))
    columns = {"plot": np.arange(count), "cover": names[label], "truth": names[true]}
    columns |= {"straddles": straddles, "team": row * 6 // fields}
    gpd.GeoDataFrame(columns, geometry=plots, crs=32633).to_file("fields.gpkg")
    return classes


def _raster(path: str, fields: int, bands: int, **layout: str) -> rasterio.io.DatasetWriter:
    side, transform = fields * FIELD, from_origin(WEST, NORTH, METRES, METRES)
    profile = {"crs": 32633, "transform": transform, "tiled": True, "compress": "deflate", **layout}
    return rasterio.open(path, "w", "GTiff", side, side, bands, dtype="uint16", zlevel=1, **profile)


def _counts(by_field: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values = _in_pixels(by_field + 0.6 * rng.normal(size=by_field.shape))
    return (3000 + 300 * (values + 0.4 * rng.standard_normal(values.shape, "f4"))).astype(np.uint16)


def _in_pixels(by_field: np.ndarray) -> np.ndarray:
    return by_field.repeat(FIELD, axis=0).repeat(FIELD, axis=1)
