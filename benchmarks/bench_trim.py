"""Does trimming give a better map than flagging, and does it leave sound plots whole?

Each survey has sound plots, and as many again that lie partly on other ground. A perfect expert
finds the latter. One flags them. The other trims them, and flags those for which no trim is
proposed. Maps are scored on pixels of no plot, against a truth that is known for every pixel.
The settings were chosen on other seeds of the habitats, and on the plots of Indian Pines.
"""

from collections.abc import Iterator
from functools import cache, partial

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy import ndimage
from sklearn.metrics import cohen_kappa_score

import refclean as rc
from benchmarks.bench_sites import flat_places, labelled_scene
from benchmarks.harness import Options, Row, timed
from benchmarks.inputs import real_stack
from refclean.datasets.habitats_landscape import landscape
from refclean.datasets.habitats_spectra import STANDS

HABITATS = 4030, 6230, 6410
TEST_PIXELS = 10_000


class Ground:
    """A cube with each pixel's class, or 0. ``spoilt`` pixels belong in no plot and no score."""

    def __init__(self, cube, truth, spoilt, radius):
        self.cube, self.truth, self.spoilt, self.radius = cube, truth, spoilt, radius
        reach = int(radius)
        disc = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]) <= radius
        share = partial(ndimage.convolve, weights=disc / disc.sum(), mode="constant")
        self.shares = {code: share(1.0 * (truth == code)) for code in np.unique(truth[truth > 0])}
        self.shade = share(1.0 * spoilt)

    def survey(self, fault, each, rng):
        """Lay ``each`` sound and as many faulty plots in every class that has room for them."""
        taken, plots, shade = np.zeros(self.truth.shape, bool), [], self.shade
        gap = int(2 * self.radius)
        for code, own in self.shares.items():
            spoilt = (own > 0.99) & (shade > 0.25) & (shade < 0.6)
            straddling = (own > 0.45) & (own < 0.75) & (shade == 0)
            sound = (own > 0.99) & (shade == 0)
            for faulty, fits in (False, sound), (True, spoilt if fault == "shaded" else straddling):
                places = rng.permutation(np.flatnonzero(fits))
                free = (divmod(at, fits.shape[1]) for at in places if not taken.flat[at])
                for _, (row, col) in zip(range(each), free, strict=False):
                    taken[max(row - gap, 0) : row + gap + 1, max(col - gap, 0) : col + gap + 1] = 1
                    plots.append((self.cube.x.values[col], self.cube.y.values[row], code, faulty))
        x, y, labels, faulty = zip(*plots, strict=True)
        circles = shapely.buffer(shapely.points(x, y), self.radius + 0.01)
        layer = gpd.GeoDataFrame({"cover": labels}, geometry=circles, crs=self.cube.rio.crs)
        stack = rc.extract(self.cube, rc.read_reference(layer, label="cover"))
        return stack, stack.indexes["polygon"][list(faulty)]

    def kappa(self, stack, delivered, seed):
        used = flat_places(self.cube, delivered["x"].values, delivered["y"].values)
        known = np.flatnonzero(np.isin(self.truth, stack["label"].values) & ~self.spoilt)
        test = np.random.default_rng(seed).permutation(np.setdiff1d(known, used))[:TEST_PIXELS]
        model = rc.train(stack, seed=seed)
        values = self.cube.values.reshape(len(self.cube), -1).T[test]
        mapped = np.array(model.classes)[model.trained_codes[model.estimator.predict(values)] - 1]
        return 100 * cohen_kappa_score(self.truth.flat[test], mapped)


@cache
def habitats(seed=1):
    land, cube = landscape(np.random.default_rng(seed)), rc.datasets.habitats(seed).cube
    codes = [kind if kind in HABITATS else 1 for kind in STANDS]
    truth = np.where(land.trees + land.water > 0.5, 1, np.array(codes)[land.stands.argmax(axis=0)])
    truth[land.mown > 0.1] = 0
    return Ground(rc.MNF(20).fit_transform(cube).compute(), truth, land.shade > 0.5, 3)


def pines(options):
    cube, labels = labelled_scene(options.data, "pines, whole fields")
    truth = np.zeros(cube.shape[1:], int)
    truth.flat[labels.index] = labels
    return Ground(cube, truth, np.zeros(truth.shape, bool), 2)


def map_rows(data, ground, fault, each, seeds) -> Iterator[Row]:
    rows = []
    for seed in seeds:
        stack, faulty = ground.survey(fault, each, np.random.default_rng(seed))
        flagging, trimming = rc.Review(stack, None), rc.Review(stack, None)
        flagging.flag(faulty)
        lost = lost_by(trimming, stack.indexes["polygon"]).drop(faulty).mean()
        trimmed = trimming.trim(faulty).index
        trimming.flag(faulty.difference(trimmed))
        stacks = trimming.cleaned, flagging.cleaned, stack
        rows.append(
            [*(ground.kappa(s, stack, seed) for s in stacks), len(trimmed) / len(faulty), lost]
        )
    ours, flagged, left, proposed, lost = np.transpose(rows)
    gain, data = ours - flagged, f"{data}, {each} sound and {each} {fault} plots a class"
    error = gain.std(ddof=1) / len(gain) ** 0.5
    yield Row(
        "Kappa of the map",
        data,
        f"trimmed {ours.mean():.1f}",
        f"flagged {flagged.mean():.1f}, left alone {left.mean():.1f}",
        f"{gain.mean():+.1f} ± {error:.1f}; a trim for "
        f"{proposed.mean():.0%}, and {lost.mean():.1%} of a sound plot",
        "above flagged, under 5%",
        bool(gain.mean() > 2 * error and lost.mean() < 0.05),
    )


def lost_by(review, ids):
    """The share of each polygon's pixels that a trim would drop."""
    proposal = review.propose_trim(ids)
    return pd.Series(proposal.values).groupby(proposal["pixel_polygon"].values).mean()


def sound_row(data, stack) -> Row:
    """Plots of a few pixels cannot be trimmed, so they do not count."""
    ids = stack.indexes["polygon"][stack["n_pixels"].values >= 4]
    seconds, lost = timed(lambda: lost_by(rc.Review(stack, None), ids))
    result = f"{(lost > 0).mean():.0%} of {len(ids):,} lose any; {seconds:.2g} s"
    met = bool(lost.mean() < 0.05)
    return Row(
        "Dropped if all are trimmed", data, f"{lost.mean():.1%}", "", result, "under 5%", met
    )


def run(options: Options) -> Iterator[Row]:
    seeds = range(3 if options.quick else 20)
    for each in 5, 25:
        for fault in "straddling", "shaded":
            yield from map_rows("simulated habitats", habitats(), fault, each, seeds)
    stack, faulty = habitats().survey("straddling", 100, np.random.default_rng(0))
    sound = rc.select(stack, stack.indexes["polygon"].difference(faulty))
    yield sound_row("simulated habitats, sound plots alone", sound)
    if options.data:
        yield from map_rows("pines", pines(options), "straddling", 5, seeds)
        for name in "pines", "pines, whole fields", "chiapas", "berlin_hymap", "slovenia":
            yield sound_row(name, real_stack(options.data, name))
