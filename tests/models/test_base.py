"""What holds for both the forest and AdaBoost."""

import pickle
from functools import partial

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from refclean import AdaBoostClassifier, ForestClassifier
from refclean.errors import OptionError

# scikit-learn's own forest and AdaBoost are excused from the same check.
EXCUSED = {"check_sample_weight_equivalence_on_dense_data": "Rows are drawn at random."}


@pytest.fixture(params=[ForestClassifier, AdaBoostClassifier])
def make(request):
    return partial(request.param, n_estimators=30, random_state=0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@parametrize_with_checks(
    [ForestClassifier(20), AdaBoostClassifier(20)], expected_failed_checks=lambda _: EXCUSED
)
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it one check skips.
    check(estimator)


@pytest.mark.parametrize(("n_classes", "n_bands"), [(2, 3), (2, 300), (300, 3), (300, 300)])
def test_few_and_many_classes_and_bands(make, rng, n_classes, n_bands):
    centres, codes = rng.normal(size=(n_classes, n_bands)), np.arange(1800) % n_classes
    values = centres[codes] + 0.01 * rng.normal(size=(1800, n_bands))
    model = make(max_depth=None, n_estimators=15).fit(values[:1500], codes[:1500])
    assert model.score(values[1500:], codes[1500:]) > 0.95


def test_the_seed_fixes_the_result_whatever_the_threads(make, rng):
    values, codes = rng.normal(size=(5000, 12)), rng.integers(3, size=5000)
    shares = [make(n_jobs=n).fit(values, codes).predict_proba(values + 0.1) for n in (1, 2, 7, -1)]
    for other in shares[1:]:
        np.testing.assert_array_equal(other, shares[0])
    reseeded = make(random_state=1).fit(values, codes).predict_proba(values + 0.1)
    assert not np.array_equal(reseeded, shares[0])


def test_nan_is_a_value_of_its_own(make):
    band = np.r_[np.linspace(0, 1, 100), np.full(50, np.nan)][:, None]
    model = make().fit(band, ["low"] * 50 + ["high"] * 50 + ["gap"] * 50)
    probes = [[np.nan], [-np.inf], [0.2], [0.8], [5], [np.inf]]
    assert model.predict(probes).tolist() == ["gap", "low", "low", "high", "high", "high"]


def test_only_the_telling_band_is_important(make, rng):
    skewed = rng.lognormal(sigma=6, size=2000)
    values = np.c_[np.ones(2000), skewed, np.full(2000, np.nan), rng.integers(2, size=2000)]
    model = make().fit(values[:1000], skewed[:1000] > 1)
    assert model.score(values[1000:], skewed[1000:] > 1) > 0.99
    assert model.feature_importances_ == pytest.approx([0, 1, 0, 0], abs=0.02)


def test_rows_that_cannot_be_told_apart_get_the_heavier_class(make):
    values, labels = np.ones((100, 3)), np.repeat(["a", "b"], [70, 30])
    assert make().fit(values, labels).predict(values[:1]) == "a"
    assert make(class_weight={"a": 1, "b": 9}).fit(values, labels).predict(values[:1]) == "b"
    for scale in (1e-200, 1, 1e200):
        weights = np.where(labels == "b", 9, 1) * scale
        assert make().fit(values, labels, weights).predict(values[:1]) == "b"
    assert make().fit(values[:2], ["a", "b"]).predict_proba(values[:1]).sum() == pytest.approx(1)


def test_a_rare_class_is_found(make, rng):
    values = np.r_[rng.random((20_000, 3)), rng.random((6, 3)) + np.array([1.1, 0, 0])]
    model = make().fit(values, np.arange(20_006) >= 20_000)
    assert model.predict([[1.6, 0.5, 0.5], [0.99, 0.5, 0.5]]).tolist() == [True, False]


def test_pickling_keeps_the_model(make, rng):
    values = rng.normal(size=(200, 4))
    model = make().fit(values, rng.integers(3, size=200))
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict_proba(-values), model.predict_proba(-values))


@pytest.mark.parametrize(
    "option",
    [
        {"n_estimators": 0},
        {"max_depth": 2.5},
        {"min_samples_leaf": -1},
        {"max_features": "auto"},
        {"max_features": 1.5},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_a_wrong_option_is_named(make, option):
    with pytest.raises(OptionError, match=next(iter(option))):
        make(**option).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("weights", [[1, -1], [0, 0], [1, np.nan], [1, np.inf], [1]])
def test_wrong_weights_are_refused(make, weights):
    with pytest.raises(OptionError, match="weight"):
        make().fit([[0], [1]], [0, 1], weights)
