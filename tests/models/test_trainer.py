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
from refclean.models import binning, builder, ensemble
from refclean.models.trainer import Trainer, warm_up

CODES = np.array([1, 4, 9])[np.arange(300) % 3]
VALUES = np.float32(CODES[:, None] + 0.3 * np.random.default_rng(0).normal(size=(300, 4)))
VALUES[:, 0] = np.float32(CODES == 4)
TRAIN, TEST = np.arange(200), np.arange(200, 300)
OURS = ["forest", "adaboost", "xgboost"]
MODELS = [*OURS, RidgeClassifier(), make_pipeline(SimpleImputer(), LogisticRegression())]


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("present", [[1, 4, 9], [1, 9], [4]], ids=str)
def test_codes_with_gaps_come_back(model, present):
    train, test = (rows[np.isin(CODES[rows], present)] for rows in (TRAIN, TEST))
    trainer = Trainer(model, VALUES)
    predicted = trainer.fit_predict(train, CODES[train], test, seed=0)
    shares = trainer.fit_predict_proba(train, CODES[train], test, n_classes=12, seed=0)
    np.testing.assert_array_equal(predicted, CODES[test])
    np.testing.assert_array_equal(shares.argmax(axis=1), CODES[test])
    np.testing.assert_allclose(shares[:, present].sum(axis=1), 1, atol=1e-6)
    assert trainer.fit_predict(train, CODES[train], [], seed=0).shape == (0,)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_weights_reach_the_model(model):
    codes = np.repeat([0, 1], [70, 30])
    weights = np.where(codes, 0.09, 0.01)
    shares = Trainer(model, np.ones((100, 2))).fit_predict_proba(
        np.arange(100), codes, [0], n_classes=2, seed=0, weights=weights
    )
    assert shares[0, 1] > 0.6


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_fit_gives_the_model_behind_fit_predict_also_after_pickling(model):
    trainer, noise = Trainer(model, VALUES), np.random.default_rng(0).choice([2, 5, 6], 200)
    places = pickle.loads(pickle.dumps(trainer)).fit(TRAIN, noise, seed=3).predict(VALUES[TEST])
    expected = trainer.fit_predict(TRAIN, noise, TEST, seed=3)
    np.testing.assert_array_equal(np.array([2, 5, 6])[places], expected)


def test_a_model_without_weights_says_so():
    with pytest.raises(ModelError, match="takes no weights"):
        Trainer(KNeighborsClassifier(), VALUES).fit_predict_proba(
            TRAIN, CODES[TRAIN], TEST, n_classes=10, seed=0, weights=np.ones(200)
        )


@pytest.mark.parametrize("row", [0, 250])
def test_nan_is_taken_or_explained(row):
    values = VALUES.copy()
    values[row, 1] = np.nan
    for model in [*OURS, MODELS[-1]]:
        predicted = Trainer(model, values).fit_predict(TRAIN, CODES[TRAIN], TEST, seed=0)
        assert (predicted == CODES[TEST]).mean() > 0.98
    with pytest.raises(ModelError, match=r"LogisticRegression cannot take NaN.*SimpleImputer"):
        Trainer(LogisticRegression(), values).fit_predict(TRAIN, CODES[TRAIN], TEST, seed=0)


@pytest.mark.parametrize("model", OURS[:2])
def test_threads_can_share_a_trainer(model):
    trainer, noise = Trainer(model, VALUES), np.random.default_rng(0).integers(3, size=200)

    def fit(seed):
        return trainer.fit_predict_proba(TRAIN, noise, TEST, n_classes=3, seed=seed)

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(fit, range(8))), list(map(fit, range(8))))


class SetAtThirdLook(Event):
    looks = 0

    def is_set(self):
        self.looks += 1
        return self.looks >= 3


@pytest.mark.parametrize("model", OURS)
def test_cancelling_stops_a_fit_under_way(model):
    rng, rows = np.random.default_rng(0), np.arange(10_000)
    trainer, codes = Trainer(model, rng.random((10_000, 16))), rng.integers(2, size=10_000)
    with pytest.raises(Cancelled):  # With no rows to predict, only the fit looks at the event.
        trainer.fit_predict(rows, codes, [], seed=0, cancel=SetAtThirdLook())


def test_nothing_to_train_on_is_refused():
    with pytest.raises(ModelError, match="0 pixels"):
        Trainer("forest", VALUES).fit_predict([], [], TEST, seed=0)


def test_warming_up_compiles_all_that_is_ever_needed():
    kernels = [binning._place_edges, binning._look_up, builder.grow_trees, ensemble._vote]
    warm_up()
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
            Trainer(model, values).fit_predict(TRAIN, CODES[TRAIN], TEST, seed=0)
    assert [len(kernel.signatures) for kernel in kernels] == [1, 1, 1, 1]
