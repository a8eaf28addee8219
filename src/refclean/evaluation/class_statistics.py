"""What each class looks like: its fingerprint, its moments, and features against a rating."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from refclean.data.band_coords import along_band, band_coord, band_coords
from refclean.data.bands import optional_bands
from refclean.data.cube import source_files
from refclean.data.labels import Label, as_label
from refclean.data.output import checked_target, draft_of
from refclean.data.samples import PIXEL_CAP, Samples
from refclean.errors import OptionError, OutputError, StackError, choices
from refclean.evaluation.protocol import Protocol
from refclean.features.moments import MOMENTS, moments
from refclean.features.pixelwise import wavelengths_of

_HEADER_START = "ENVI\ndescription = {Class fingerprints from refclean}\n"
# In a header, these would end a name or the list of names.
_IN_ENVI_NAMES = str.maketrans(",{}", ";()")


def fingerprints(stack: xr.Dataset, *, weighting: str = "polygon") -> xr.DataArray:
    """Return the mean spectrum of each class, as ``(label, band)``. `plot.spectra` draws them.

    Parameters
    ----------
    weighting
        ``"polygon"`` takes the mean of the polygons' means, so that a large one does not swamp
        the rest. ``"pixel"`` takes the mean of all pixels.
    """
    by_polygon = Protocol(weighting=weighting).weighting == "polygon"
    samples = Samples.of(stack)
    table = pd.DataFrame(samples.values, copy=False)
    if by_polygon:
        means = table.groupby(samples.owner).mean().groupby(samples.codes).mean()
    else:
        means = table.groupby(samples.codes[samples.owner]).mean()
    labels = np.array(samples.classes, dtype=object)[means.index]
    coords = {"label": labels, **along_band(band_coords(stack))}
    attrs = {"sources": stack.attrs["sources"]}
    return xr.DataArray(means.to_numpy(), coords, ("label", "band"), attrs=attrs)


def write_spectral_library(
    spectra: xr.DataArray | xr.Dataset, path: str | PathLike[str], *, overwrite: bool = False
) -> Path:
    """Write class fingerprints as an ENVI spectral library: a ``.sli`` file and its ``.hdr``.

    Bands go in order of wavelength, and those without one are left out. A header cannot hold
    commas or braces in a name, so they become semicolons and brackets.

    Parameters
    ----------
    spectra
        From `fingerprints`, or a stack to take them from.
    path
        An earlier library there is replaced, and another file only with ``overwrite``. An input
        never is.
    """
    if Path(path).suffix.lower() != ".sli":
        raise OutputError(f"Cannot write a spectral library as {path}. End its name in .sli.")
    spectra = fingerprints(spectra) if isinstance(spectra, xr.Dataset) else spectra
    wavelengths = wavelengths_of(spectra)
    order = np.argsort(wavelengths, kind="stable")[: np.isfinite(wavelengths).sum()]
    values = spectra.transpose("label", "band").values[:, order].astype("<f4")
    names = [str(label).translate(_IN_ENVI_NAMES) for label in spectra["label"].values]
    entries = {
        "samples": len(order),
        "lines": len(values),
        "bands": 1,
        "header offset": 0,
        "file type": "ENVI Spectral Library",
        "data type": 4,
        "interleave": "bsq",
        "byte order": 0,
        "wavelength units": "Nanometers",
        "spectra names": "{" + ", ".join(names) + "}",
        "wavelength": "{\n" + ",\n".join(f"{nm:.9g}" for nm in wavelengths[order]) + "}",
    }
    text = _HEADER_START + "".join(f"{key} = {value}\n" for key, value in entries.items())
    data, header = (
        checked_target(one, inputs=source_files(spectra), is_ours=_is_library, overwrite=overwrite)
        for one in (path, Path(path).with_suffix(".hdr"))
    )
    with draft_of(header) as header_draft, draft_of(data) as data_draft:
        header_draft.write_text(text, encoding="utf-8")
        data_draft.write_bytes(values.tobytes())
    return data


def class_moments(stack: xr.Dataset) -> pd.DataFrame:
    """Describe each class by the moments of all its values, over pixels and bands together.

    These are population moments, with excess kurtosis. Indices and other added features are
    left out. The table is for reading: as inputs to a model it would give the label away, and
    `spectral_moments` is for that.
    """
    known = np.isfinite(band_coord(stack, "wavelength"))
    bands = known if known.any() else ~optional_bands(stack)
    if not bands.any():
        raise StackError("This stack holds only indices and moments. Use one of reflectance.")
    rows = {
        label: [*moments(values[:, bands].reshape(-1, 1).astype(np.float64))[:, 0], len(values)]
        for label, values in _by_class(Samples.of(stack))
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=[*MOMENTS, "pixels"])
    return table.rename_axis("class")


def rating_correlation(
    stack: xr.Dataset,
    rating: Sequence[Label] | Mapping[Label, float],
    *,
    max_pixels: int | None = PIXEL_CAP,
    seed: int = 0,
) -> pd.DataFrame:
    """Return the Pearson matrix of a rating of classes, such as their health, and all features.

    It is taken over the pixels of the rated classes, leaving out undefined values pair by pair.
    The first row and column are ``rating``.

    Parameters
    ----------
    stack
        Usually of indices and moments.
    rating
        Classes from the worst to the best, which are rated 1, 2, ..., or a number for each.
    max_pixels, seed
        A larger polygon gives a random sample of this many pixels. None takes all.

    Examples
    --------
    >>> rating_correlation(spectral_indices(stack), ["moribund", "stressed", "healthy"])
    """
    samples = Samples.of(stack)
    samples = samples if max_pixels is None else samples.capped(max_pixels, seed=seed)
    if not isinstance(rating, Mapping):
        rating = {label: place for place, label in enumerate(rating, 1)}
    by_code = np.full(len(samples.classes), np.nan)
    for given, value in rating.items():
        if (label := as_label(given, samples.classes)) not in samples.classes:
            raise OptionError(f"There is no class {given!r}. {choices(given, samples.classes)}")
        by_code[samples.classes.index(label)] = value
    samples = samples.take(np.isfinite(by_code[samples.codes]))
    if len(np.unique(by_code[samples.codes])) < 2:
        raise OptionError("rating= must tell at least two classes apart that have pixels.")
    table = pd.DataFrame(samples.values, columns=stack["band"].values)
    table.insert(0, "rating", by_code[samples.codes[samples.owner]], allow_duplicates=True)
    return table.corr().rename_axis(index="feature", columns="other feature")


def _by_class(samples: Samples) -> Iterator[tuple[Label, NDArray[np.float32]]]:
    codes = samples.codes[samples.owner]
    return ((samples.classes[code], samples.values[codes == code]) for code in np.unique(codes))


def _is_library(path: Path) -> bool:
    header = path.with_suffix(".hdr")
    return header.is_file() and header.read_text("utf-8", "replace").startswith(_HEADER_START)
