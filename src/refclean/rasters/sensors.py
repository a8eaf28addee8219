"""What Sentinel-2 and Landsat products do not say of themselves: wavelengths, scale and offset."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from refclean.core.findings import note
from refclean.core.types import Floats, Indices, Values
from refclean.errors import OptionError, choices, listing
from refclean.rasters.chunks import samples
from refclean.rasters.dates import Times
from refclean.rasters.series import plain_variable
from refclean.rasters.stored import Bands, Raster, add_nodata, band_table, decoded
from refclean.rasters.tags import are_counts

#: Each band's number, its name in STAC catalogues, and its centre in nm. Thermal bands have none,
#: since they are no part of the reflectance spectrum.
_Band = tuple[str, str, float]
_MSI: list[_Band] = [
    *[("b1", "coastal", 443), ("b2", "blue", 490), ("b3", "green", 560), ("b4", "red", 665)],
    *[("b5", "rededge1", 705), ("b6", "rededge2", 740), ("b7", "rededge3", 783)],
    *[("b8", "nir", 842), ("b8a", "nir08", 865), ("b9", "nir09", 945), ("b10", "cirrus", 1375)],
    *[("b11", "swir16", 1610), ("b12", "swir22", 2190)],
]
_OLI: list[_Band] = [
    *[("b1", "coastal", 440), ("b2", "blue", 480), ("b3", "green", 560), ("b4", "red", 655)],
    *[("b5", "nir08", 865), ("b6", "swir16", 1610), ("b7", "swir22", 2200), ("b8", "pan", 590)],
    *[("b9", "cirrus", 1370), ("b10", "lwir11", np.nan), ("b11", "lwir12", np.nan)],
]
_TM: list[_Band] = [
    *[("b1", "blue", 485), ("b2", "green", 560), ("b3", "red", 660), ("b4", "nir08", 830)],
    *[("b5", "swir16", 1650), ("b6", "lwir", np.nan), ("b7", "swir22", 2215), ("b8", "pan", 710)],
]
SENSORS = {"sentinel-2": _MSI, "landsat": _OLI}
SENSORS |= {f"landsat-{n}": _TM if n < 8 else _OLI for n in (4, 5, 7, 8, 9)}
_OTHER_NAMES = {"nir": "nir08", "swir1": "swir16", "swir2": "swir22"}
_OTHER_NAMES |= {"nir1": "b8", "nir2": "nir08", "nirnarrow": "nir08", "coastalaerosol": "b1"}
#: Layers that come with the products and describe the measurement, not the ground.
_QUALITY = re.compile(
    r"(?i)(SR_|ST_)?(CLOUD_)?QA(_?[A-Z]+|60)?|AOT|WVP|TCI(_[RGB])?|(MSK_)?(CLD|SNW)PRB|[SV][AZ]A"
)

# Landsat Collection 2, level 2: reflectance, and temperature in kelvin.
_LANDSAT, _THERMAL = (0.0000275, -0.2), (0.00341802, 149.0)
# Sentinel-2 has had 1,000 counts added since processing baseline 04.00, which began on this day.
_OFFSET, _OFFSET_SINCE = -0.1, np.datetime64("2022-01-25")
# With the offset, noise leaves hardly any value below this, and without it all plants have some.
_DARKEST, _FEW = -0.02, 0.01
_SAMPLE_BANDS, _SAMPLE_CHUNKS = 12, 4


def sensor_name(sensor: object) -> str:
    """Take ``Sentinel 2``, ``S2`` or ``landsat8`` for the names in `SENSORS`."""
    plain = re.sub(r"[\W_]", "", str(sensor).casefold())
    found = re.fullmatch(r"(?:s|sentinel)2[a-d]?(?:l2a|l1c)?|(?:l|landsat)(\d?)", plain)
    name = found and ("sentinel-2" if found[1] is None else f"landsat-{found[1]}".rstrip("-"))
    if not name or name not in SENSORS:
        raise OptionError(
            f"There is no sensor {sensor!r}. {choices(sensor, SENSORS)}", option="sensor"
        )
    return name


def is_quality(name: str) -> bool:
    """Tell a product's layers of aerosol, saturation and the like."""
    return bool(_QUALITY.fullmatch(name))


def apply_sensor(rasters: Sequence[Raster], sensor: str) -> None:
    """Fill in what the rasters leave unsaid."""
    sensor = sensor_name(sensor)
    known = [_apply(r.bands, sensor, "".join(r.files[:1]), r.dtype) for r in rasters]
    _check_known(any(known), sensor, [name for r in rasters for name in r.bands["variable"]])


def converted(
    values: Values, coords: Mapping[str, Any], times: Times, sensor: str
) -> tuple[Values, Floats]:
    """The reflectance and wavelengths of a table's ``(band, row)`` values, taken at ``times``."""
    names = [own or name for own, name in zip(coords["variable"], coords["band"], strict=True)]
    is_later, reflectance = times >= _OFFSET_SINCE, values.copy()
    for time, among in (times.min(), ~is_later), (_OFFSET_SINCE, is_later):
        if among.any():
            bands = band_table(
                len(names), variable=names, wavelength=coords["wavelength"], time=time
            )
            _check_known(_apply(bands, sensor_name(sensor), "", values.dtype), sensor, names)
            stored = decoded(np.where(among, values, np.nan), as_stored(bands))
            np.copyto(reflectance, Conversion(stored, bands)(bands["number"], stored), where=among)
    return reflectance, bands["wavelength"]


def _check_known(is_known: bool, sensor: str, names: Sequence[str]) -> None:
    if not is_known:
        raise OptionError(
            f"None of {listing(dict.fromkeys(names))} is the name of a band of {sensor}, such as "
            "B04 or red. Name the bands so, or say which they are with wavelengths=.",
            option="wavelengths",
        )


def _apply(bands: Bands, sensor: str, file: str, dtype: Any) -> bool:
    """Fill in the records of one file's bands. Say whether any of them is the sensor's."""
    in_name = re.findall(r"(?<![A-Za-z\d])L[CETO]0?([45789])(?:_|\d{13})", file)
    is_mixed = sensor == "landsat"
    if is_mixed:
        is_old = (bands["time"] < np.datetime64("2013-02-11")).any()
        sensor = f"landsat-{in_name[-1] if in_name else 7 if is_old else 8}"
    table = {name: band for band in SENSORS[sensor] for name in band[:2]}
    table |= {other: table[name] for other, name in _OTHER_NAMES.items() if other not in table}
    found = [table.get(plain_variable(name).replace("_", "")) for name in bands["variable"]]
    thermal = np.array([bool(band and np.isnan(band[2])) for band in found])
    for record, band in zip(bands, found, strict=True):
        if band and np.isnan(record["wavelength"]):
            record["wavelength"] = band[2]
        if band and is_mixed and in_name:  # Band 4 is red on Landsat 8, and infrared on Landsat 7.
            record["variable"] = band[1].removesuffix("11")
    own = np.isfinite(bands["wavelength"]) | thermal
    unscaled = own & (bands["scale"] == 1) & (bands["offset"] == 0)
    is_signed = np.dtype(dtype).kind == "i" and np.dtype(dtype).itemsize == 2
    scale: Any
    offset: Any
    if sensor == "sentinel-2":
        scale, offset = 0.0001, _sentinel_offsets(bands, file) * ("HLS." not in file)
    elif re.search(r"_L1(TP|GT|GS)_", file):
        unscaled[:] = False  # Level 1 needs the sun's elevation, from the product's MTL file.
        scale, offset = 1, 0
    elif is_signed:  # Collection 1 and HLS
        scale, offset, unscaled = 0.0001, 0, unscaled & ~thermal
    else:
        scale, offset = np.where(thermal[:, None], _THERMAL, _LANDSAT).T
    add_nodata(bands, np.where(unscaled & (not is_signed), 0, np.nan))
    add_nodata(bands, np.where(unscaled, -9999, np.nan))
    # Where a product's own tags gave its offset in counts, that stays.
    np.copyto(bands["scale"], scale, where=unscaled)
    np.copyto(bands["offset"], offset, where=unscaled & (bands["shift"] == 0))
    bands["sensor_scale"] = unscaled & (np.dtype(dtype).kind == "f")
    bands["sensor_offset"] = unscaled
    return bool(own.any())


def _sentinel_offsets(bands: Bands, file: str) -> Floats:
    stated = re.findall(r"_N(0\d{3})_", file)
    baseline = np.where(
        np.isnan(bands["baseline"]) & bool(stated), int([0, *stated][-1]) / 100, bands["baseline"]
    )
    has_offset = np.where(np.isnan(baseline), bands["time"] >= _OFFSET_SINCE, baseline >= 4)
    return np.where(has_offset, _OFFSET, 0)


def are_unsure(bands: Bands) -> Any:
    """Mark the bands whose scale or offset is left for `Conversion` to confirm."""
    return bands["sensor_scale"] | (bands["sensor_offset"] & (bands["offset"] == _OFFSET))


def as_stored(bands: Bands) -> Bands:
    """The records by which to read values for a `Conversion`."""
    stored, unsure = bands.copy(), are_unsure(bands)
    stored["scale"][unsure], stored["offset"][unsure] = 1, 0
    return stored


@dataclass(eq=False)
class Conversion:
    """Turns the `are_unsure` bands of ``(band, ...)`` values into reflectance.

    Catalogues pass a product on with or without its scale and offset applied, and do not say.
    So some values are looked at, once, when the first are needed.
    """

    array: Any
    bands: Bands

    def __call__(self, bands: Indices, values: Values) -> Values:
        scale, offset = self._factors[:, bands].reshape(2, -1, *[1] * (values.ndim - 1))
        converted = values * scale
        converted += offset
        return converted

    @cached_property
    def _factors(self) -> Values:
        bands, unsure = self.bands, are_unsure(self.bands)
        scale, offset = np.where(unsure, bands["scale"], 1), np.where(unsure, bands["offset"], 0)
        assumed, added = bands["sensor_scale"], bands["sensor_offset"] & (offset == _OFFSET)
        if assumed.any() and not are_counts(
            self._sample(assumed & np.isfinite(bands["wavelength"]))[1]
        ):
            scale[assumed], offset[assumed & bands["sensor_offset"]] = 1, 0
        elif added.any():
            some, values = self._sample(added)
            reflectance = values * scale[some, None] + _OFFSET
            if (reflectance < _DARKEST).sum() > _FEW * np.isfinite(values).sum():
                offset[added] = 0
                note(
                    "These Sentinel-2 values have had the offset of 1,000 counts taken off "
                    "already, as in harmonised collections.",
                    fix="offset= overrides that.",
                    option="open_cube.offset",
                )
        return np.array([scale, offset], np.float32)

    def _sample(self, among: Any) -> tuple[Indices, Values]:
        """Values of the visible bands, which are the darkest, from all through the series."""
        visible = among & (self.bands["wavelength"] < 700)
        bands = np.flatnonzero(visible if visible.any() else among)
        some = np.sort(np.random.default_rng(0).permutation(bands)[:_SAMPLE_BANDS])
        values = np.empty((0, 0), np.float32)
        for values in islice(samples(self.array[some]), _SAMPLE_CHUNKS if len(some) else 0):
            if np.isfinite(values).any():
                break
        return some, values
