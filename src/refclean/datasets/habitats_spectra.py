"""Simulated spectra of the plants and surfaces in the habitats scene, and what grows where.

The numbers are chosen to look plausible. None is a measurement of the species that it is named for.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import gaussian_filter1d

#: Band centres in nm, without the two ranges where water vapour leaves no signal.
WAVELENGTHS = np.r_[410:1000:10, 1000:1340:20, 1460:1800:20, 1980:2420:20].astype(float)

#: Skylight as a share of full daylight. It is all that reaches the shade, and it is blue.
SKYLIGHT = 0.13 + 0.25 * (WAVELENGTHS / 410) ** -3

# fmt: off
#: Absorption over scattering in an ordinary green canopy, by wavelength.
_ABSORBERS = (
    {400: 16, 480: 13, 520: 4.5, 550: 2.6, 600: 4.6, 650: 9, 675: 14, 695: 4, 710: 1.1, 730: 0.2,
     760: 0.01, 800: 1e-4, 2500: 1e-6},  # chlorophyll
    {400: 0.3, 500: 1, 545: 1.6, 600: 0.5, 660: 0.02, 720: 1e-4, 2500: 1e-6},  # anthocyanin
    {400: 3, 500: 1.3, 600: 0.5, 700: 0.2, 800: 0.07, 1000: 0.01, 2500: 1e-5},  # brown pigment
    {400: 1e-5, 850: 1e-3, 920: 0.005, 975: 0.025, 1080: 0.01, 1130: 0.025, 1200: 0.075,
     1280: 0.06, 1340: 0.16, 1450: 1.9, 1550: 0.65, 1670: 0.33, 1790: 0.5, 1930: 9, 2050: 2.8,
     2220: 1.3, 2400: 3.5, 2500: 7},  # water
    {400: 0.04, 1100: 0.035, 1500: 0.08, 1650: 0.08, 1730: 0.13, 1820: 0.1, 2000: 0.25, 2100: 0.6,
     2210: 0.4, 2310: 0.8, 2500: 0.9},  # dry matter
)

#: The amount of each absorber, then the brightness of the canopy.
_PLANTS = {
    "heather":      (0.70, 1.3, 1.0, 0.75, 1.4, 0.47),
    "bilberry":     (0.95, 0.7, 0.3, 0.90, 1.1, 0.56),
    "moss":         (0.50, 0.2, 0.7, 1.20, 0.8, 0.52),
    "mat-grass":    (0.55, 0.1, 0.8, 0.55, 1.2, 0.55),
    "fescue":       (0.70, 0.2, 0.5, 0.65, 1.0, 0.57),
    "hair-grass":   (0.60, 0.6, 0.6, 0.60, 1.1, 0.54),
    "moor-grass":   (0.95, 0.3, 0.3, 0.85, 1.1, 0.63),
    "meadow herbs": (0.90, 0.2, 0.1, 1.15, 0.8, 0.68),
    "low sedge":    (0.85, 0.1, 0.4, 0.95, 1.2, 0.57),
    "small-reed":   (0.75, 0.2, 0.6, 0.70, 1.3, 0.60),
    "oat-grass":    (1.05, 0.1, 0.2, 1.00, 0.8, 0.70),
    "tall sedge":   (1.00, 0.0, 0.3, 1.20, 1.3, 0.60),
    "rush":         (1.15, 0.3, 0.5, 1.10, 1.2, 0.50),
    "meadowsweet":  (1.20, 0.2, 0.1, 1.35, 0.8, 0.76),
    "pine":         (1.30, 0.1, 0.3, 1.60, 1.6, 0.42),
    "alder":        (1.45, 0.1, 0.1, 1.35, 1.0, 0.62),
    "stubble":      (0.16, 0.0, 0.9, 0.25, 1.0, 0.56),
    "litter":       (0.03, 0.1, 1.5, 0.10, 1.3, 0.48),
}

#: Reflectance by wavelength.
_SURFACES = {
    "sand": {400: 0.1, 550: 0.2, 700: 0.28, 1300: 0.42, 1700: 0.47, 2100: 0.45, 2200: 0.4,
             2500: 0.38},
    "peat": {400: 0.025, 700: 0.06, 1300: 0.2, 1450: 0.14, 1700: 0.21, 1950: 0.09, 2500: 0.09},
    "water": {400: 0.028, 560: 0.03, 700: 0.014, 800: 0.01, 1000: 0.005, 2500: 0.002},
}

#: Each kind of stand: how alike its stands are (a Dirichlet concentration), and its mean cover.
#: As in the paper, heath varies least and Molinia meadow most, Nardus grassland shares species with
#: heath, and Molinia meadow shares them with the background.
STANDS: dict[int | str, tuple[float, dict[str, float]]] = {
    4030: (40, {"heather": 50, "bilberry": 8, "moss": 10, "hair-grass": 10, "mat-grass": 9,
                "litter": 8, "sand": 5}),
    6230: (22, {"mat-grass": 36, "fescue": 16, "hair-grass": 10, "heather": 9, "moss": 7,
                "moor-grass": 7, "meadow herbs": 6, "litter": 9}),
    6410: (13, {"moor-grass": 35, "meadow herbs": 20, "low sedge": 14, "fescue": 7, "rush": 5,
                "oat-grass": 5, "small-reed": 4, "mat-grass": 3, "litter": 7}),
    "sand grassland": (13, {"sand": 35, "fescue": 22, "hair-grass": 13, "moss": 15, "litter": 15}),
    "small-reed": (13, {"small-reed": 52, "moor-grass": 12, "fescue": 10, "meadow herbs": 10,
                        "litter": 16}),
    "hay meadow": (13, {"oat-grass": 42, "meadow herbs": 26, "fescue": 16, "low sedge": 6,
                        "moor-grass": 5, "litter": 5}),
    "sedge fen": (13, {"tall sedge": 38, "low sedge": 16, "rush": 20, "moor-grass": 8, "moss": 6,
                       "peat": 5, "litter": 7}),
    "tall herbs": (13, {"meadowsweet": 48, "meadow herbs": 20, "tall sedge": 14, "moor-grass": 9,
                        "oat-grass": 5, "litter": 4}),
}
# fmt: on

MATERIALS = (*_PLANTS, *_SURFACES)


def material_spectra() -> NDArray[np.float32]:
    """Return reflectance as ``(material, band)``. Plants follow Kubelka and Munk's thick layer."""
    traits = np.array(list(_PLANTS.values()))
    ratio = traits[:, :-1] @ np.array([_curve(absorber) for absorber in _ABSORBERS])
    plants = 0.012 + traits[:, -1:] * (1 + ratio - np.sqrt(ratio**2 + 2 * ratio))
    # Six traits would span only six dimensions, so each species has faint features of its own.
    own = gaussian_filter1d(np.random.default_rng(0).normal(size=plants.shape), 3, axis=1)
    surfaces = [_curve(surface) for surface in _SURFACES.values()]
    return np.vstack([plants * (1 + 0.005 * own / own.std()), *surfaces]).astype(np.float32)


def cover_of(shares: dict[str, float]) -> NDArray[np.float32]:
    """Turn shares by name into a vector over ``MATERIALS`` that sums to 1."""
    cover = np.array([shares.get(name, 0) for name in MATERIALS], dtype=np.float32)
    return cover / cover.sum()


def _curve(points: dict[int, float]) -> NDArray[np.float64]:
    return np.exp(PchipInterpolator(list(points), np.log(list(points.values())))(WAVELENGTHS))
