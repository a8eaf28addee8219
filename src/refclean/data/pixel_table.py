"""Stacks from a table with one row for each pixel."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from refclean.data.columns import find_column
from refclean.data.labels import clean_ids, clean_labels
from refclean.data.stack import OK, new_stack


def stack_from_table(
    table: pd.DataFrame, *, polygon: str, label: str, bands: Sequence[str] | None = None
) -> xr.Dataset:
    """Make a stack, without geometry, from a table with one row for each pixel."""
    table = table.rename(columns=str)
    polygon = find_column(table.columns, polygon, "polygon")
    label = find_column(table.columns, label, "label")
    if bands is None:
        bands = list(table.drop(columns=[polygon, label]).select_dtypes("number"))
    owner, ids = clean_ids(table[polygon], polygon).factorize()
    first = np.unique(owner, return_index=True)[1]
    return new_stack(
        table[list(bands)].to_numpy(np.float32),
        owner,
        bands={"band": list(bands)},
        table=table.drop(columns=bands).iloc[first].set_axis(ids),
        labels=clean_labels(table[label])[first],
        status=OK,
        attrs={"ids_given": True, "id_column": polygon, "label_column": label},
    )
