import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from refclean import AdaBoostClassifier, ForestClassifier
from refclean.errors import Cancelled, ModelError
from refclean.models import binning, builder, voting
from refclean.models.fit import ABSENT, Fit
from refclean.models.training import Trainer

CODES = np.array([1, 4, 9])[np.arange(300) % 3]
VALUES = np.float32(CODES[:, None] + 0.3 * np.random.default_rng(0).normal(size=(300, 4)))
VALUES[:, 0] = np.float32(CODES == 4)
TEST = np.arange(300) >= 200
OURS = ["forest", "adaboost", "xgboost"]
MODELS = [*OURS, RidgeClassifier(), make_pipeline(SimpleImputer(), LogisticRegression())]


def predicted(trainer, model, codes=CODES, test=TEST, **options):
    fit = Fit(model, np.where(TEST, ABSENT, codes), test, **options)
    return trainer.outcomes([fit])[0].predicted


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("present", [[1, 4, 9], [1, 9], [4]], ids=str)
def test_codes_with_gaps_come_back(model, present):
    codes = np.where(np.isin(CODES, present), CODES, ABSENT)
    trainer, test = Trainer(VALUES), TEST & (codes != ABSENT)
    shares = predicted(trainer, model, codes, test, n_classes=12)
    np.testing.assert_array_equal(predicted(trainer, model, codes, test), CODES[test])
    np.testing.assert_array_equal(shares.argmax(axis=1), CODES[test])
    np.testing.assert_allclose(shares[:, present].sum(axis=1), 1, atol=1e-6)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_weights_reach_the_model(model):
    codes = (np.arange(300) % 10 > 6).astype(int)
    weights = np.where(codes, 0.09, 0.01)
    shares = predicted(Trainer(np.ones((300, 2))), model, codes, n_classes=2, weights=weights)
    assert shares[0, 1] > 0.6


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_estimator_is_the_one_that_predicts_also_after_pickling(model):
    trainer, noise = Trainer(VALUES), np.random.default_rng(0).choice([2, 5, 6], 300)
    expected = predicted(trainer, model, noise, seed=3)
    fit = Fit(model, np.where(TEST, ABSENT, noise), seed=3)
    places = pickle.loads(pickle.dumps(trainer)).outcomes([fit])[0].estimator.predict(VALUES[TEST])
    np.testing.assert_array_equal(np.array([2, 5, 6])[places], expected)


def test_a_model_without_weights_says_so():
    with pytest.raises(ModelError, match="takes no weights"):
        predicted(Trainer(VALUES), KNeighborsClassifier(), weights=np.ones(300))


@pytest.mark.parametrize("row", [0, 250])
def test_nan_is_taken_or_explained(row):
    values = VALUES.copy()
    values[row, 1] = np.nan
    for model in [*OURS, MODELS[-1]]:
        assert (predicted(Trainer(values), model) == CODES[TEST]).mean() > 0.98
    with pytest.raises(ModelError, match=r"LogisticRegression cannot take NaN.*SimpleImputer"):
        predicted(Trainer(values), LogisticRegression())


@pytest.mark.parametrize("model", OURS[:2])
def test_threads_can_share_a_trainer(model):
    trainer, noise = Trainer(VALUES), np.random.default_rng(0).integers(3, size=300)

    def fit(seed):
        return predicted(trainer, model, noise, n_classes=3, seed=seed)

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(fit, range(8))), list(map(fit, range(8))))


class SetAtThirdLook(Event):
    looks = 0

    def is_set(self):
        self.looks += 1
        return self.looks >= 3


@pytest.mark.parametrize("model", OURS)
def test_cancelling_stops_a_fit_under_way(model):
    rng = np.random.default_rng(0)
    trainer, codes = Trainer(rng.random((10_000, 16))), rng.integers(2, size=10_000)
    with pytest.raises(Cancelled):  # The trainer itself looks twice, before and after the fit.
        trainer.outcomes([Fit(model, codes)], SetAtThirdLook())


def test_nothing_to_train_on_is_refused():
    with pytest.raises(ModelError, match="no pixels"):
        predicted(Trainer(VALUES), "forest", ABSENT)


def test_the_first_use_compiles_all_that_is_ever_needed():
    kernels = [binning._place_edges, binning._look_up, builder.grow_trees, voting._vote]
    ForestClassifier(1).fit(VALUES, CODES).predict(VALUES)
    assert [len(kernel.signatures) for kernel in kernels] == [1, 1, 1, 1]
    frozen = np.asfortranarray(VALUES)
    frozen.flags.writeable = False
    for model in (
        ForestClassifier(5, max_samples=np.int32(9)),
        AdaBoostClassifier(learning_rate=1),
    ):
        for values in (frozen, VALUES[:, :1], VALUES.astype(int)):
            model.fit(values, CODES).predict_proba(values[::7])
            model.predict(values[:1])
            predicted(Trainer(values), model)
    assert [len(kernel.signatures) for kernel in kernels] == [1, 1, 1, 1]
