"""What the forest and AdaBoost share: scikit-learn's interface over bins and trees."""

from abc import ABC, abstractmethod
from numbers import Integral, Real
from threading import Event
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from refclean.core.limits import check_count
from refclean.errors import ModelError, OptionError
from refclean.models.binning import MOST_CLASSES, find_edges, to_bins
from refclean.models.growing import grow
from refclean.models.kernels import count_threads
from refclean.models.voting import vote
from refclean.models.workspace import Rules


class TreeClassifier(ClassifierMixin, BaseEstimator, ABC):
    """An ensemble of histogram trees. A subclass says how its trees are sampled and weighed."""

    n_features_in_: int
    n_estimators: int
    max_depth: int | None
    min_samples_leaf: int
    max_features: str | float | None
    class_weight: str | dict[Any, float] | None
    n_jobs: int | None
    random_state: int | np.random.RandomState | None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Bin the bands and grow the trees.

        Parameters
        ----------
        X
            ``(row, band)``, read as float32. NaN is a bin of its own.
        y
            The label of each row.
        sample_weight
            How much each row counts. Rows of weight 0 are left out.
        """
        values, labels = validate_data(self, X, y, dtype=np.float32, ensure_all_finite=False)
        check_classification_targets(labels)
        threads = self._threads()
        self.bin_edges_ = find_edges(values, threads)
        return self._fit_bins(to_bins(values, self.bin_edges_, threads), labels, sample_weight)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the most probable label of each row."""
        return self._predict_bins(self._bin(X))

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return each class's share of the trees' vote, in the order of ``classes_``."""
        return self._predict_bins(self._bin(X), shares=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "trees_")

    @abstractmethod
    def _draws_and_rate(self, n_rows: int) -> tuple[int, float]:
        """Return the size of the bootstrap and the rate of boosting, each 0 for none."""

    def _fit_bins(
        self,
        bins: NDArray[np.uint8],
        labels: NDArray[Any],
        sample_weight: ArrayLike | None,
        cancel: Event | None = None,
    ) -> Self:
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) > MOST_CLASSES:
            raise ModelError(
                f"{len(classes)} classes are more than the {MOST_CLASSES} allowed. "
                "Are these labels ids or measurements?"
            )
        weights = self._weigh(labels, sample_weight)
        rules = self._rules(int(np.count_nonzero(weights)), bins.shape[1])
        seeds = check_random_state(self.random_state).randint(
            2**64, size=check_count("n_estimators", self.n_estimators), dtype=np.uint64
        )
        grown = grow(bins, codes, weights, rules, seeds, self._threads(), cancel)
        self.trees_, self.feature_importances_ = grown.trees, grown.importances
        self.classes_ = classes
        return self

    def _predict_bins(
        self, bins: NDArray[np.uint8], cancel: Event | None = None, shares: bool = False
    ) -> NDArray[Any]:
        votes = vote(self.trees_, bins, len(self.classes_), self._threads(), cancel, shares)
        return votes if shares else self.classes_[votes]

    def _bin(self, X: ArrayLike) -> NDArray[np.uint8]:
        check_is_fitted(self)
        values = validate_data(self, X, dtype=np.float32, ensure_all_finite=False, reset=False)
        return to_bins(values, self.bin_edges_, self._threads())

    def _threads(self) -> int:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or not self.n_jobs):
            raise OptionError(f"n_jobs is {self.n_jobs!r}. Give a number of threads, or None.")
        return count_threads(self.n_jobs)

    def _weigh(self, labels: NDArray[Any], sample_weight: ArrayLike | None) -> NDArray[np.float64]:
        weights = (
            np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight, float)
        )
        if weights.shape != labels.shape:
            raise OptionError(
                f"sample_weight has shape {weights.shape}. Give one for each of {len(labels)} rows."
            )
        if self.class_weight is not None:
            weights = weights * compute_sample_weight(self.class_weight, labels)
        if not (weights.min() >= 0 and 0 < weights.max() < np.inf):
            raise OptionError(
                f"The weights run from {weights.min()} to {weights.max()}. "
                "They must be finite, not negative and not all zero."
            )
        return weights

    def _rules(self, n_rows: int, n_bands: int) -> Rules:
        return Rules(
            n_rows if self.max_depth is None else check_count("max_depth", self.max_depth),
            check_count("min_samples_leaf", self.min_samples_leaf),
            self._bands_per_split(n_bands),
            *self._draws_and_rate(n_rows),
        )

    def _bands_per_split(self, n_bands: int) -> int:
        named = {"sqrt": np.sqrt(n_bands), "log2": np.log2(n_bands), None: n_bands}
        if self.max_features in list(named):
            return max(1, int(named[self.max_features]))
        return min(n_bands, part_of(n_bands, "max_features", self.max_features, '"sqrt", "log2", '))


def part_of(whole: int, name: str, value: Any, others: str = "") -> int:
    """Read an option that is either a count or a fraction of ``whole``."""
    if isinstance(value, Integral):
        return check_count(name, value)
    if not (isinstance(value, Real) and 0 < float(value) <= 1):
        raise OptionError(
            f"{name} is {value!r}. Give {others}a count, a fraction up to 1, or None."
        )
    return max(1, int(float(value) * whole))
