"""t-SNE of plain vectors on openTSNE, from principal components or from an earlier layout."""

from dataclasses import dataclass
from threading import Event
from typing import Self

import numpy as np
from numpy.typing import NDArray
from openTSNE import TSNEEmbedding
from openTSNE.affinity import PrecomputedAffinities, joint_probabilities_nn
from scipy.linalg import orthogonal_procrustes
from sklearn.neighbors import NearestNeighbors

from refclean.errors import Cancelled
from refclean.suspects.gradient import exact_gradient

Points = NDArray[np.float64]

#: Steps and exaggeration of each phase of the descent.
Schedule = tuple[tuple[int, float], ...]
FRESH: Schedule = ((125, 12.0), (375, 1.0))
RESHAPE: Schedule = ((250, 1.0),)
SETTLE: Schedule = ((50, 1.0),)

#: Above this many points, openTSNE's interpolated gradient is faster than the exact one.
EXACT_LIMIT = 15_000


def usable_perplexity(perplexity: float, points: int) -> float:
    """Lower a perplexity to what so many points allow: a third of the others."""
    return float(max(1.0, min(perplexity, (points - 1) / 3)))


@dataclass(frozen=True)
class Neighbours:
    """Each vector's nearest others, nearest first: enough of them for a given perplexity."""

    indices: NDArray[np.intp]
    distances: NDArray[np.float32]

    @classmethod
    def of(cls, vectors: NDArray[np.float32], perplexity: float, seed: int) -> Self:
        if len(vectors) == 1:
            return cls(np.empty((1, 0), dtype=np.intp), np.empty((1, 0), dtype=np.float32))
        # Threads would break ties between identical vectors in their own order; jitter leaves none.
        jitter = np.random.default_rng(seed).normal(scale=1e-4, size=vectors.shape)
        search = NearestNeighbors(algorithm="brute").fit(vectors + jitter)
        distances, indices = search.kneighbors(None, min(int(3 * perplexity), len(vectors) - 1))
        return cls(indices, distances.astype(np.float32))


def principal_start(vectors: NDArray[np.float32], seed: int) -> Points:
    """Return the first two principal components, shrunk to the speck that t-SNE grows from."""
    centred = np.pad(vectors - vectors.mean(axis=0, dtype=np.float64), ((0, 0), (0, 1)))
    axes = np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    scores = centred @ axes
    # The descent magnifies any difference, so round off the last digits, which vary with BLAS.
    scores = np.round(scores / (scores[:, 0].std() or 1.0), 4)
    return 1e-4 * (scores + np.random.default_rng(seed).normal(scale=0.01, size=scores.shape))


def place_newcomers(vectors: NDArray[np.float32], earlier: Points, seed: int) -> Points:
    """Fill the NaN rows of a layout with a spot beside the most similar point that has one."""
    new = np.isnan(earlier).any(axis=1)
    points = earlier.copy()
    if new.any():
        rng = np.random.default_rng(seed)
        known = vectors[~new] + rng.normal(scale=1e-4, size=vectors[~new].shape)
        nearest = NearestNeighbors().fit(known).kneighbors(vectors[new], 1)[1][:, 0]
        points[new] = earlier[~new][nearest] + rng.normal(scale=0.05, size=(len(nearest), 2))
    return points


def descend(
    start: Points,
    neighbours: Neighbours,
    perplexity: float,
    schedule: Schedule,
    cancel: Event | None,
) -> Points:
    """Run the gradient descent from ``start``."""
    if len(start) == 1:
        return np.zeros((1, 2))
    near = slice(int(3 * perplexity))
    joint = joint_probabilities_nn(
        neighbours.indices[:, near], neighbours.distances[:, near], [perplexity]
    )
    exact = len(start) <= EXACT_LIMIT
    layout = TSNEEmbedding(
        start,
        PrecomputedAffinities(joint.astype(np.float32) if exact else joint, normalize=False),
        negative_gradient_method=exact_gradient if exact else "fft",
        n_jobs=-1,
    )
    for steps, exaggeration in schedule:
        for _ in range(steps // 25):
            if cancel is not None and cancel.is_set():
                raise Cancelled
            layout.optimize(25, exaggeration=exaggeration, inplace=True)
    return np.array(layout)


def align(points: Points, earlier: Points) -> Points:
    """Turn and shift a layout onto the rows of an earlier one that are not NaN."""
    shared = ~np.isnan(earlier).any(axis=1)
    centred = points - points[shared].mean(axis=0)
    centre = earlier[shared].mean(axis=0)
    turn, _ = orthogonal_procrustes(centred[shared], earlier[shared] - centre)
    return centred @ turn + centre
