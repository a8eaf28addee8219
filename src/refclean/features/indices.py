"""Spectral indices of a cube or stack."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from refclean.core.findings import note
from refclean.core.limits import check_positive
from refclean.core.types import Indices, Values
from refclean.errors import OptionError, RasterError, choices, listing
from refclean.features.by_date import by_date, images_of
from refclean.features.formula import Formula, Term
from refclean.features.index_table import INDICES, SpectralIndex
from refclean.features.pixelwise import Transform, opened, spectra_of, wavelengths_of
from refclean.rasters.bands import Banded
from refclean.rasters.chunks import samples
from refclean.rasters.empty_bands import EmptyBands
from refclean.rasters.tags import BRIGHTEST

Located = dict[str, tuple[Formula, dict[Term, Indices]]]

# Reflectance that was divided by 10,000 twice. Even clear water in the infrared is brighter.
_SCALED_TWICE = (1e-7, 2e-4)
_ENOUGH_VALUES = 1000


def spectral_indices(
    cube: Banded,
    names: str | Iterable[str] | None = None,
    *,
    extra: Mapping[str, str] | None = None,
    scale: float = 1.0,
    tolerance: float | None = None,
) -> Banded:
    """Work out spectral indices, lazily, from just the bands that they need.

    An index is NaN where it is undefined, which does not cost the pixel. All are NaN where a
    band in use is nodata. If an index depends on scale, one chunk is read at once to check that
    the values are reflectance from 0 to 1.

    Parameters
    ----------
    cube
        A cube or a stack, with wavelengths.
    names
        Some of those in `index_table`. By default, all that the sensor can give; the rest are
        named in a warning.
    extra
        Indices of your own, as formulas by name. ``R800`` is the reflectance at 800 nm.
    scale
        Multiplies the values first, if they are not yet reflectance: 0.0001 for 0 to 10,000.
    tolerance
        How far in nm a band may lie from a formula's wavelength. By default this is 15 nm, and
        a broadband index such as NDVI takes any band of the right colour.

    Returns
    -------
    xarray.DataArray or xarray.Dataset
        A cube or a stack, as given, with a band for each index, and in a series for each date.

    Raises
    ------
    RasterError
        If the sensor cannot give an index that was asked for by name, or if one depends on scale
        and the values are not reflectance.

    Examples
    --------
    >>> import refclean as rc
    >>> cube = rc.datasets.indian_pines().cube
    >>> indices = rc.spectral_indices(cube, ["NDVI"], extra={"CIre": "R780 / R705 - 1"})
    >>> indices["band"].values.tolist()
    ['NDVI', 'CIre']
    """
    banded = opened(cube)
    plan = partial(plan_indices, names=names, extra=extra, scale=scale, tolerance=tolerance)
    return checked_for_scale(banded, by_date(banded, plan), extra, scale).applied(banded)


def index_table(
    cube: xr.DataArray | xr.Dataset | None = None, *, tolerance: float | None = None
) -> pd.DataFrame:
    """List the built-in indices: ``title``, ``formula``, ``broadband`` and ``needs_scale``.

    With a cube or stack, ``bands`` gives the wavelengths that each would use, and ``left_out``
    says why if it cannot be had.
    """
    wavelengths = None
    if cube is not None:
        banded = opened(cube)  # type: ignore[type-var]
        wavelengths = wavelengths_of(banded)[images_of(banded)[0]]
    rows: dict[str, dict[str, Any]] = {}
    for name, index in INDICES.items():
        rows[name] = {
            "title": index.title,
            "formula": index.formula.text,
            "broadband": index.broadband,
            "needs_scale": index.formula.needs_scale,
        }
        if wavelengths is not None:
            found = index.locate(wavelengths, tolerance)
            if isinstance(found, str):
                rows[name] |= {"bands": [], "left_out": found}
            else:
                used = wavelengths[np.concatenate(list(found.values()))]
                rows[name] |= {"bands": sorted(used.tolist()), "left_out": ""}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("index")


def plan_indices(
    banded: xr.DataArray | xr.Dataset,
    names: str | Iterable[str] | None,
    extra: Mapping[str, str] | None,
    scale: float,
    tolerance: float | None,
) -> Transform:
    """Check the arguments of `spectral_indices`, and find the bands."""
    check_positive(scale=scale)
    located = _locate(banded, _wanted(names, extra or {}), names is None, tolerance)
    used = np.unique(np.concatenate([b for _, terms in located.values() for b in terms.values()]))
    function = partial(_indices, located, used, scale, EmptyBands(spectra_of(banded, used)))
    return Transform(function, {"band": list(located), "optional": [True] * len(located)}, used)


def checked_for_scale(
    banded: xr.DataArray | xr.Dataset,
    plan: Transform,
    extra: Mapping[str, str] | None,
    scale: float,
) -> Transform:
    """Refuse a plan with an index that depends on scale, if the values are not reflectance."""
    made = {*plan.coords["band"], *plan.coords.get("variable", ())}
    formulas = _wanted(None, extra or {}).items()
    if scaled := [name for name, index in formulas if name in made and index.formula.needs_scale]:
        spectral = np.flatnonzero(np.isfinite(wavelengths_of(banded)))
        used = spectral if plan.bands is None else np.intersect1d(plan.bands, spectral)
        _check_scale(spectra_of(banded, used), scale, scaled)
    return plan


def _wanted(
    names: str | Iterable[str] | None, extra: Mapping[str, str]
) -> dict[str, SpectralIndex]:
    if isinstance(names, Mapping):
        raise OptionError(
            "names= lists indices by name. Give formulas of your own as extra=.", option="names"
        )
    if taken := [name for name in extra if name in INDICES]:
        raise OptionError(f"{listing(taken)} is a built-in index. Give yours another name.")
    own = {str(name): SpectralIndex(name, Formula(text)) for name, text in extra.items()}
    known = INDICES | own
    listed = list(INDICES if names is None else [names] if isinstance(names, str) else names)
    for name in listed:
        if name not in known:
            raise OptionError(f"There is no index {name!r}. {choices(name, known)}")
    if not listed and not own:
        raise OptionError("names= is empty. Leave it out to get every index.")
    return {name: known[name] for name in (*listed, *own)}


def _locate(
    banded: xr.DataArray | xr.Dataset,
    wanted: dict[str, SpectralIndex],
    lenient: bool,
    tolerance: float | None,
) -> Located:
    wavelengths = wavelengths_of(banded)
    located, left_out = {}, []
    for name, index in wanted.items():
        found = index.locate(wavelengths, tolerance)
        if not isinstance(found, str):
            located[name] = index.formula, found
        elif lenient and name in INDICES:
            left_out.append(name)
        else:
            raise RasterError(
                f"These bands cannot give {name}: {found}. Leave it out, or write a formula for "
                "this sensor with extra=. tolerance= sets how far off a band may be.",
                option="extra",
            )
    if not located:
        raise RasterError(
            f"These bands, from {np.nanmin(wavelengths):g} to {np.nanmax(wavelengths):g} nm, give "
            "none of the indices. index_table(cube) says why for each."
        )
    if left_out:
        names = ", ".join(left_out)
        note(
            f"Left out indices that these bands cannot give: {names}.",
            fix="index_table(cube) says why.",
        )
    return located


def _check_scale(spectra: Any, scale: float, names: list[str]) -> None:
    """Judge by the values, since no record of a file's type survives all that is done to a cube."""
    seen = np.empty(0)
    for values in samples(spectra):
        lit = values[np.abs(values) > 0]
        seen = np.append(seen, lit[:: 1 + len(lit) // (10 * _ENOUGH_VALUES)])
        if (seen > 0).sum() >= _ENOUGH_VALUES:
            break
    if not len(seen):
        return
    # Negative values are noise or undeclared nodata, unless there is nothing else.
    seen = seen[seen > 0] if seen.max() > 0 else seen
    typical, is_whole = scale * np.median(seen), not (seen % 1).any()
    if typical > BRIGHTEST or (is_whole and scale * seen.max() > BRIGHTEST):
        fix = (
            "Give the factor as scale=, to open_cube or spectral_indices: scale=0.0001 if 10,000 "
            "stands for 1. Raw counts go through calibrate."
        )
    elif typical < -BRIGHTEST:
        fix = "The offset= of open_cube is in reflectance, not counts."
    elif _SCALED_TWICE[0] < typical < _SCALED_TWICE[1]:
        fix = "If the file declares a scale, that is applied: leave out your own."
    else:
        return
    raise RasterError(
        f"{', '.join(names)} cannot be worked out without reflectance from 0 to 1, and a typical "
        f"value here is {typical:.4g}. {fix} Indices that do not depend on scale can be asked for "
        "by name.",
        option="open_cube.offset" if typical < 0 else "open_cube.scale",
    )


def _indices(
    located: Located, used: Indices, scale: float, empty_bands: EmptyBands, values: Values
) -> Values:
    pixels = np.multiply(values, np.float32(scale), order="C")
    live = ~empty_bands.among(pixels)
    indices = np.empty((len(located), pixels.shape[1]), np.float32)
    for row, (formula, terms) in zip(indices, located.values(), strict=True):
        places = {term: np.searchsorted(used, bands) for term, bands in terms.items()}
        row[:] = formula({term: _mean(pixels, own[live[own]]) for term, own in places.items()}.get)
    indices[:, np.isnan(pixels)[live].any(axis=0)] = np.nan
    return indices


def _mean(pixels: Values, bands: Indices) -> Any:
    if len(bands) == 1:
        return pixels[bands[0]]
    # Band by band, so that a pixel's rounding does not depend on how many come with it.
    return sum(pixels[band] for band in bands) / len(bands) if len(bands) else np.nan
