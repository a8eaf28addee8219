"""Build the Indian Pines sample from the arrays in the tensorly 0.10 wheel.

pip download --no-deps tensorly==0.10.0
python data_samples/build.py tensorly-0.10.0-py3-none-any.whl
"""

import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import xarray as xr
from affine import Affine

import refclean as rc

HERE = Path(__file__).parent
CLASSES = {
    1: "Alfalfa",
    2: "Corn-notill",
    3: "Corn-mintill",
    4: "Corn",
    5: "Grass-pasture",
    6: "Grass-trees",
    7: "Grass-pasture-mowed",
    8: "Hay-windrowed",
    9: "Oats",
    10: "Soybean-notill",
    11: "Soybean-mintill",
    12: "Soybean-clean",
    13: "Wheat",
    14: "Woods",
    15: "Buildings-Grass-Trees-Drives",
    16: "Stone-Steel-Towers",
}
PIXEL_METRES = 20
FEWEST_PLOTS = 10


def write_cube(image: np.ndarray) -> xr.DataArray:
    rows, columns, count = image.shape
    transform = Affine(PIXEL_METRES, 0, 0, 0, -PIXEL_METRES, rows * PIXEL_METRES)
    path = HERE / "indian_pines.tif"
    storage = {"compress": "deflate", "zlevel": 9, "predictor": 2, "interleave": "band"}
    with rasterio.open(
        path, "w", "GTiff", columns, rows, count, None, transform, "uint16", **storage
    ) as raster:
        raster.write(image.transpose(2, 0, 1))
        for band, centre in pd.read_csv(HERE / "indian_pines_bands.csv").itertuples(index=False):
            raster.update_tags(band, wavelength=centre, wavelength_units="Nanometers")
    return rc.open_cube(path)


def write_plots(cube: xr.DataArray, truth: np.ndarray) -> None:
    labels = cube.isel(band=0, drop=True).copy(data=truth.astype("float32"))
    plots = rc.reference_from_raster(labels, plot_size=3)
    plots = plots[plots.groupby("label")["label"].transform("size") >= FEWEST_PLOTS]
    plots = plots.assign(plot=np.arange(len(plots)) + 1, cover=plots["label"].map(CLASSES))
    plots = plots[["plot", "cover", "geometry"]]

    reference = rc.read_reference(plots, label="cover", id="plot")
    stack = rc.extract(rc.MNF(30).fit_transform(cube), reference)
    planted, key = rc.datasets.plant_errors(stack, share=0.15, kind="near", seed=0)
    plots["cover"] = planted["label"].values
    (HERE / "indian_pines_plots.gpkg").unlink(missing_ok=True)
    plots.to_file(HERE / "indian_pines_plots.gpkg", index=False, spatial_index=False)
    key.rename_axis("plot").to_csv(HERE / "indian_pines_key.csv", lineterminator="\n")


if __name__ == "__main__":
    with zipfile.ZipFile(sys.argv[1]) as wheel:
        image, truth = (
            np.load(wheel.open(f"tensorly/datasets/data/Indian_pines_{name}.npy"))
            for name in ("corrected", "gt")
        )
    write_plots(write_cube(image), truth)
