"""The forest and AdaBoost against scikit-learn and Intel's extension of it.

Each model is fitted on half of the polygons and predicts the others, binning included. Times and
kappas are means over the same splits. Small sets get more splits, since their kappa is noisy.
A kappa above the peer's counts as equal.
"""

import os
import subprocess
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.metrics import cohen_kappa_score
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness import Options, Row, race, timed, warm_up
from benchmarks.inputs import simulated_stack, stacks
from refclean import AdaBoostClassifier, ForestClassifier
from refclean.stacks.samples import Samples

FOREST_TOLERANCE = 0.005
ADABOOST_TOLERANCE = 0.01

#: Above this many pixels the peers take minutes, so both sides grow fewer trees.
LARGE = 200_000


@dataclass(frozen=True)
class Trial:
    """One model's mean seconds, and its kappa on each split."""

    seconds: float
    kappas: np.ndarray

    def matches(self, peer: "Trial", tolerance: float) -> bool:
        return bool(self.kappas.mean() >= peer.kappas.mean() - tolerance)

    def quality(self, peer: "Trial | None" = None) -> str:
        text = f"kappa {self.kappas.mean():.3f}"
        if peer is None or len(self.kappas) < 3:
            return text
        gaps = self.kappas - peer.kappas
        return f"{text} ({gaps.mean():+.3f} ± {gaps.std(ddof=1) / np.sqrt(len(gaps)):.3f})"


def run(options: Options) -> Iterator[Row]:
    warm_up()
    for name, stack in stacks(options):
        samples = Samples.of(stack).capped()
        n_pixels = len(samples.values)
        splits = int(np.clip((20_000 if options.quick else 120_000) // n_pixels, 1, 100))
        yield from forest_rows(name, samples, splits, 25 if n_pixels > LARGE else 100)
        # AdaBoost's kappa varies much from split to split, so cheap sets get many.
        many = int(
            np.clip((200_000 if options.quick else 3_000_000) // samples.values.size, 1, 100)
        )
        yield adaboost_row(name, samples, many, 5 if n_pixels > LARGE else 50, 3)
        if n_pixels <= LARGE and not options.quick:
            yield depth_row(name, samples, max(1, splits // 3))
    defaults = AdaBoostClassifier()
    if not options.quick:
        small = Samples.of(simulated_stack(0.1))
        name = "simulated, 148 polygons"
        yield adaboost_row(name, small, 3, defaults.n_estimators, defaults.max_depth)
    yield from map_rows(0.1 if options.quick else 1)
    yield compile_row(options)


def trial(make: Callable[..., Any], samples: Samples, splits: int) -> Trial:
    """Split the polygons of each class in half. Polygons weigh equally in kappa."""
    owner, seconds, kappas = samples.owner, [], []
    codes, weights = samples.codes[owner], 1 / samples.sizes[owner]
    for seed in range(splits):
        order = np.lexsort((np.random.default_rng(seed).random(len(samples)), samples.codes))
        train = np.isin(owner, order[::2])
        arrays = samples.values[train], codes[train], samples.values[~train]
        took, predicted = timed(partial(fit_predict, make(random_state=seed), *arrays))
        seconds.append(took)
        kappas.append(cohen_kappa_score(codes[~train], predicted, sample_weight=weights[~train]))
    return Trial(float(np.mean(seconds)), np.array(kappas))


def fit_predict(model: Any, train: np.ndarray, codes: np.ndarray, test: np.ndarray) -> np.ndarray:
    return model.fit(train, codes).predict(test)


def row(
    work: str, name: str, ours: Trial, peer: Trial, peer_name: str, target: float, as_good: bool
) -> Row:
    return race(
        work,
        described(name, len(ours.kappas)),
        ours=ours.seconds,
        peer=peer.seconds,
        peer_name=peer_name,
        target=target,
        our_quality=ours.quality(peer),
        peer_quality=peer.quality(),
        as_good=as_good,
    )


def forest_rows(name: str, samples: Samples, splits: int, trees: int) -> Iterator[Row]:
    work = f"Forest of {trees} trees, fit and predict"
    ours = trial(partial(ForestClassifier, trees), samples, splits)
    theirs = trial(partial(ensemble.RandomForestClassifier, trees, n_jobs=-1), samples, splits)
    as_good = ours.matches(theirs, FOREST_TOLERANCE)
    yield row(work, name, ours, theirs, "scikit-learn", 10, as_good)
    if find_spec("sklearnex") is None:
        return
    from sklearnex.ensemble import RandomForestClassifier

    make = partial(RandomForestClassifier, trees, n_jobs=-1)
    trial(make, Samples.of(simulated_stack(0.01)), 1)  # Its first call loads libraries.
    intel = {bins: trial(partial(make, max_bins=bins), samples, splits) for bins in (32, 64, 256)}
    accurate = [bins for bins in intel if intel[bins].matches(theirs, FOREST_TOLERANCE)]
    bins = min(accurate or intel, key=lambda bins: intel[bins].seconds)
    yield row(work, name, ours, intel[bins], f"Intel's extension, {bins} bins,", 4, as_good)


def adaboost_row(name: str, samples: Samples, splits: int, trees: int, depth: int) -> Row:
    ours = trial(partial(AdaBoostClassifier, trees, max_depth=depth), samples, splits)
    tree = DecisionTreeClassifier(max_depth=depth)
    theirs = trial(partial(ensemble.AdaBoostClassifier, tree, n_estimators=trees), samples, splits)
    work = f"AdaBoost of {trees} trees of depth {depth}, fit and predict"
    as_good = ours.matches(theirs, ADABOOST_TOLERANCE)
    return row(work, name, ours, theirs, "scikit-learn", 10, as_good)


def depth_row(name: str, samples: Samples, splits: int) -> Row:
    """The measurement behind AdaBoost's defaults."""
    kappas = [
        f"{trees} x {depth}: {trial(make, samples, splits).kappas.mean():.3f}"
        for trees, depth in [(50, 1), (50, 3), (50, 6), (100, 6), (50, 10), (100, 10)]
        for make in [partial(AdaBoostClassifier, trees, max_depth=depth)]
    ]
    forest = f"our forest {trial(ForestClassifier, samples, splits).kappas.mean():.3f}"
    return Row(
        "AdaBoost's kappa by trees x depth", described(name, splits), ", ".join(kappas), forest
    )


def described(name: str, splits: int) -> str:
    return f"{name}, {splits} split{'s' * (splits > 1)}"


def map_rows(scale: float) -> Iterator[Row]:
    """Train on a twentieth of a simulated study's polygons, and predict the others in bulk."""
    samples = Samples.of(simulated_stack(10 * scale))
    codes, train = samples.codes[samples.owner], samples.owner % 20 == 0
    training, test = (samples.values[train], codes[train]), samples.values[~train]
    ours = ForestClassifier(random_state=0).fit(*training)
    theirs = ensemble.RandomForestClassifier(n_jobs=-1, random_state=0).fit(*training)
    (our_time, our_map), (their_time, their_map) = (
        timed(partial(model.predict, test)) for model in (ours, theirs)
    )
    name = f"simulated, {len(test):,} pixels"
    yield race(
        "Forest of 100 trees, predict only",
        name,
        ours=our_time,
        peer=their_time,
        peer_name="scikit-learn",
        target=None,
        our_quality=f"kappa {cohen_kappa_score(codes[~train], our_map):.3f}",
        peer_quality=f"kappa {cohen_kappa_score(codes[~train], their_map):.3f}",
    )
    tracemalloc.start()
    fit_predict(ours, *training, test)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Row("Forest of 100 trees, peak memory to fit and predict", name, f"{peak / 1e6:.0f} MB")


def compile_row(options: Options) -> Row:
    script = (
        "from timeit import timeit; from benchmarks.harness import warm_up; "
        "import refclean.models.forest; "
        "print(timeit(warm_up, number=1))"
    )
    env = {**os.environ, "NUMBA_CACHE_DIR": str(options.scratch / "numba")}
    first, later = (
        float(subprocess.check_output([sys.executable, "-c", script], env=env)) for _ in range(2)
    )
    return Row("First use of the trees", "", f"{first:.1f} s to compile, {later:.2f} s from cache")
