"""The simulated river valley of the habitats scene: stands, mown strips, trees and their shade."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage
from scipy.spatial import KDTree

from refclean.datasets.habitats_spectra import MATERIALS, STANDS, cover_of

#: Pixels of 1 m along each side.
SIZE = 640

Grid = NDArray[np.float32]

#: Where each kind of stand is at home, from 0 (wettest) to 1 (driest), and how common it is there.
_NICHES = {
    4030: (0.93, 1.3),
    6230: (0.68, 2.2),
    6410: (0.30, 2.4),
    "sand grassland": (1.0, 0.7),
    "small-reed": (0.55, 0.5),
    "hay meadow": (0.42, 1.0),
    "sedge fen": (0.03, 2.2),
    "tall herbs": (0.12, 1.0),
}
_STAND_COUNT = 520
_SUN_SLOPE = 1.1


@dataclass(frozen=True)
class Landscape:
    """Grids of shares, each from 0 to 1.

    ``cover`` is ``(material, y, x)``. ``stands`` is ``(kind of stand, y, x)``: 0 or 1, except in
    the ecotones where two stands merge. ``brightness`` is the factor that canopy relief adds.
    """

    cover: Grid
    stands: Grid
    mown: Grid
    trees: Grid
    water: Grid
    shade: Grid
    brightness: Grid


def landscape(rng: np.random.Generator) -> Landscape:
    """Simulate a valley, wet along its river and dry and wooded at its sides."""
    rows, columns = np.indices((SIZE, SIZE))
    phase = rng.uniform(0, 2 * np.pi, 2)
    valley = columns - SIZE / 2 - 0.3 * (rows - SIZE / 2) + 35 * np.sin(rows / 110 + phase[0])
    river = np.abs(valley + 18 * np.sin(rows / 19 + phase[1]) + 7 * _field(rng, 20)) < 5
    pond = np.abs(valley) / 60 - _field(rng, 22) < -1.2
    water = _soft(river | pond)
    dryness = np.abs(valley) / 300 + 0.1 * _field(rng, 45)

    stands, cover = _stands(rng, dryness)
    mown = _mown_strips(rng, rows, columns, dryness)
    regrowth = np.clip(0.35 + 0.12 * _field(rng, 25), 0.1, 0.7)
    cover = _overlay(cover, {"stubble": 75, "litter": 15, "peat": 10}, mown * (1 - regrowth))
    cover = _overlay(cover, {"water": 1}, water)

    height = _tree_heights(rng, dryness, water)
    trees = _soft(height > 0)
    cover = _overlay(cover, {"alder": 1}, trees)
    cover = _overlay(cover, {"pine": 1}, trees * (dryness + 0.15 * _field(rng, 6) > 0.55))
    sunward = np.add(*np.gradient(ndimage.gaussian_filter(height, 0.8)))
    brightness = 1 - 0.3 * np.tanh(sunward / 4) * trees + 0.035 * _field(rng, 0.7)
    brightness += 0.03 * _field(rng, 12) + 0.04 * mown * np.sin(1.2 * (rows + 0.3 * columns))
    return Landscape(cover, stands, mown, trees, water, _shade(height), brightness)


def _stands(rng: np.random.Generator, dryness: Grid) -> tuple[Grid, Grid]:
    """Cut the ground into stands, each with its own mix of the species of its kind."""
    seeds = rng.integers(SIZE, size=(_STAND_COUNT, 2))
    warp = [7 * _field(rng, 14) + 1.2 * _field(rng, 3) for _ in range(2)]
    stand = KDTree(seeds).query(np.moveaxis(np.indices((SIZE, SIZE)) + warp, 0, -1))[1]

    home, commonness = np.array([_NICHES[kind] for kind in STANDS]).T
    misfit = (np.clip(dryness[tuple(seeds.T)], 0, 1)[:, None] - home) / 0.14
    kinds = np.argmax(np.log(commonness) - misfit**2 / 2 + rng.gumbel(size=misfit.shape), axis=1)
    recipes = np.array([alike * cover_of(shares) for alike, shares in STANDS.values()])
    mixes = rng.gamma(recipes[kinds] + 0.02)
    mixes /= mixes.sum(axis=1, keepdims=True)

    gradual = np.clip(0.3 + 2 * _field(rng, 25), 0, 1)

    def spread(by_stand: NDArray[np.floating]) -> Grid:
        sharp = by_stand.T.astype(np.float32)[:, stand]
        return sharp + gradual * (ndimage.uniform_filter(sharp, (0, 13, 13)) - sharp)

    cover = np.maximum(spread(mixes), 0)
    for species in cover:
        species *= np.exp(0.3 * _field(rng, 5) + 0.7 * _field(rng, 0.8))
    return spread(np.eye(len(STANDS))[kinds]), cover / cover.sum(axis=0)


def _mown_strips(
    rng: np.random.Generator, rows: NDArray[np.intp], columns: NDArray[np.intp], dryness: Grid
) -> Grid:
    """Mow one in six of the narrow parcels that run across the valley's meadows."""
    strip = np.searchsorted(np.cumsum(rng.uniform(14, 30, 60)), rows + 0.3 * columns)
    parcel = 20 * strip + (columns - 0.3 * rows + SIZE + rng.uniform(0, 110, 61)[strip]) // 110
    parcel = np.unique(parcel, return_inverse=True)[1]
    mean_dryness = np.bincount(parcel.ravel(), dryness.ravel()) / np.bincount(parcel.ravel())
    meadows = np.flatnonzero((mean_dryness > 0.15) & (mean_dryness < 0.65))
    return _soft(np.isin(parcel, rng.choice(meadows, len(meadows) // 6, replace=False)))


def _tree_heights(rng: np.random.Generator, dryness: Grid, water: Grid) -> Grid:
    """Plant woods on the dry sides, copses among the heath and alders along the water."""
    woods = dryness + 0.16 * _field(rng, 22) > 1.12
    copses = _field(rng, 7) + 1.1 * np.clip(dryness, 0, 1) > 2.35
    banks = (ndimage.uniform_filter(water, 17) > 0.05) & (_field(rng, 18) > 0.5)
    density = np.where(woods | copses | banks, 0.035, 0.0001) * (water == 0)
    distance, trunk = ndimage.distance_transform_edt(
        rng.random((SIZE, SIZE)) > density, return_indices=True
    )
    top = rng.uniform(13, 22, (SIZE, SIZE))[tuple(trunk)]
    reach = distance / (0.25 * top)
    return np.where(reach < 1, top * (1 - 0.3 * reach**2), 0).astype(np.float32)


def _shade(height: Grid) -> Grid:
    """Cast shadows from a sun in the south-east."""
    padded = np.pad(height, (0, 16))
    horizon = np.max(
        [padded[k : k + SIZE, k : k + SIZE] - k * np.sqrt(2) * _SUN_SLOPE for k in range(1, 16)], 0
    )
    return ndimage.gaussian_filter((horizon > height).astype(np.float32), 0.9)


def _overlay(cover: Grid, shares: dict[str, float], amount: Grid) -> Grid:
    return cover + amount * (cover_of(shares).reshape(len(MATERIALS), 1, 1) - cover)


def _soft(mask: NDArray[np.bool_]) -> Grid:
    """Blur a mask as a sensor blurs an edge."""
    return ndimage.gaussian_filter(mask.astype(np.float32), 0.6)


def _field(rng: np.random.Generator, grain: float) -> Grid:
    """Smooth noise of unit variance that changes over about ``grain`` metres."""
    noise = fft.rfft2(rng.standard_normal((SIZE, SIZE), dtype=np.float32))
    field = fft.irfft2(ndimage.fourier_gaussian(noise, grain, n=SIZE))
    return (field - field.mean()) / field.std()
