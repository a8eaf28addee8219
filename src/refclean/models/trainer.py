"""Fit one model many times on rows of one array, preparing the array once."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from refclean.errors import ModelError
from refclean.models.base import TreeClassifier
from refclean.models.binning import find_edges, to_bins
from refclean.models.forest import ForestClassifier
from refclean.models.kernels import check_cancel, count_threads
from refclean.models.registry import ModelSpec, make_estimator, model_name


class Trainer:
    """Trains on some rows of ``values`` and predicts others. Threads may share one.

    Our trees get their bins from all of ``values``, once. Bins know nothing of labels.

    Parameters
    ----------
    model
        "forest", "adaboost", "xgboost" or a scikit-learn classifier.
    values
        ``(pixel, band)``.

    Attributes
    ----------
    name
        What to call the model.
    """

    def __init__(self, model: ModelSpec, values: NDArray[np.float32]) -> None:
        self.name = model_name(model)
        self._model = model if isinstance(model, str) else clone(model)
        self._table: NDArray[Any] = np.asarray(values, dtype=np.float32)
        estimator = make_estimator(model, seed=0)
        if isinstance(estimator, TreeClassifier):
            threads = count_threads(estimator.n_jobs)
            self._edges = find_edges(self._table, threads)
            self._table = to_bins(self._table, self._edges, threads)

    def fit(self, train_rows: ArrayLike, train_codes: ArrayLike, *, seed: int) -> Any:
        """Return the very classifier that ``fit_predict`` uses, ready for new values.

        It predicts places in ``np.unique(train_codes)``.
        """
        return self._fit(train_rows, train_codes, None, seed, None)[0]

    def fit_predict(
        self,
        train_rows: ArrayLike,
        train_codes: ArrayLike,
        test_rows: ArrayLike,
        *,
        seed: int,
        cancel: Event | None = None,
    ) -> NDArray[np.intp]:
        """Return the predicted code of each test row.

        Codes are integers from 0, and may have gaps. Setting ``cancel`` raises ``Cancelled``
        between trees, or for a classifier that is not ours between fitting and predicting.
        """
        estimator, present = self._fit(train_rows, train_codes, None, seed, cancel)
        test = self._rows(test_rows)
        if not len(test):
            return present[:0]
        if isinstance(estimator, TreeClassifier):
            return present[estimator._predict_bins(test, cancel)]
        with explaining_nan(estimator, test):
            return present[np.ravel(estimator.predict(test))]

    def fit_predict_proba(
        self,
        train_rows: ArrayLike,
        train_codes: ArrayLike,
        test_rows: ArrayLike,
        *,
        n_classes: int,
        seed: int,
        weights: ArrayLike | None = None,
        cancel: Event | None = None,
    ) -> NDArray[np.float64]:
        """Return ``(test row, code)`` probabilities, which are 0 for a code not trained on.

        ``weights`` has one for each training row. A classifier that has no probabilities gives
        1 to the class it predicts. Otherwise as ``fit_predict``.
        """
        estimator, present = self._fit(train_rows, train_codes, weights, seed, cancel)
        test = self._rows(test_rows)
        shares = np.zeros((len(test), n_classes))
        if not len(test):
            return shares
        if isinstance(estimator, TreeClassifier):
            shares[:, present] = estimator._predict_proba_bins(test, cancel)
        else:
            with explaining_nan(estimator, test):
                if hasattr(estimator, "predict_proba"):
                    shares[:, present] = estimator.predict_proba(test)
                else:
                    shares[np.arange(len(test)), present[estimator.predict(test)]] = 1
        return shares

    def _rows(self, rows: ArrayLike) -> NDArray[Any]:
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)
        return self._table.take(rows, axis=0)

    def _fit(
        self,
        rows: ArrayLike,
        codes: ArrayLike,
        weights: ArrayLike | None,
        seed: int,
        cancel: Event | None,
    ) -> tuple[Any, NDArray[np.intp]]:
        """Return a fitted classifier, and the codes whose places it predicts."""
        check_cancel(cancel)
        train = self._rows(rows)
        # Some classifiers, XGBoost's own among them, insist on codes without gaps.
        present, places = np.unique(np.asarray(codes, dtype=np.intp), return_inverse=True)
        if not len(train) or len(train) != len(places):
            raise ModelError(f"There are {len(train)} pixels to train on and {len(places)} labels.")
        estimator = make_estimator(self._model, seed=seed)
        if isinstance(estimator, TreeClassifier):
            estimator.bin_edges_, estimator.n_features_in_ = self._edges, len(self._edges)
            return estimator._fit_bins(train, places, weights, cancel), present
        if len(present) == 1:  # Many classifiers refuse a single class.
            return DummyClassifier().fit(train, places), present
        options: dict[str, Any] = {} if weights is None else {_weight_option(estimator): weights}
        if has_fit_parameter(estimator, "cancel"):
            options["cancel"] = cancel
        with explaining_nan(estimator, train):
            estimator.fit(train, places, **options)
        check_cancel(cancel)
        return estimator, present


@contextmanager
def explaining_nan(estimator: Any, values: NDArray[np.float32]) -> Iterator[None]:
    """Turn a classifier's refusal of NaN in ``values`` into a ``ModelError`` that gives the fix.

    Tags cannot tell beforehand: a pipeline that starts with an imputer claims to refuse NaN.
    """
    try:
        yield
    except ValueError as error:
        n_pixels = np.isnan(values).any(axis=1).sum()
        if not n_pixels or "NaN" not in str(error):
            raise
        raise ModelError(
            f"{model_name(estimator)} cannot take NaN, and {n_pixels} pixels have a band that is "
            'undefined. Use "forest", "adaboost" or "xgboost", or fill the gaps with '
            "make_pipeline(SimpleImputer(), your_classifier)."
        ) from error


def warm_up() -> None:
    """Compile every tree kernel, or load it from the cache on disk."""
    values = np.arange(8, dtype=np.float32).reshape(4, 2)
    ForestClassifier(1, random_state=0).fit(values, [0, 0, 1, 1]).predict(values)


def _weight_option(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_option(last)}"
    if not has_fit_parameter(estimator, "sample_weight"):
        raise ModelError(f'{model_name(estimator)} takes no weights. Use one that does: "forest".')
    return "sample_weight"
