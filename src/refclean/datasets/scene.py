"""What a sample consists of."""

from dataclasses import dataclass

import geopandas as gpd
import pandas as pd
import xarray as xr


@dataclass(frozen=True, repr=False)
class Scene:
    """Imagery with reference polygons, some of which are known to be wrong.

    Attributes
    ----------
    cube
        The imagery.
    reference
        The polygons as a surveyor might deliver them, errors included.
    key
        The answer key, by id of each faulty polygon: ``true_label``, ``label`` and ``cause``.
    credit
        Where the data comes from, or that it is simulated.
    """

    cube: xr.DataArray
    reference: gpd.GeoDataFrame
    key: pd.DataFrame
    credit: str

    def __repr__(self) -> str:
        bands, rows, columns = self.cube.shape
        return (
            f"Scene of {rows} x {columns} pixels in {bands} bands, with {len(self.reference)} "
            f"polygons, {len(self.key)} of them faulty.\n{self.credit}"
        )
