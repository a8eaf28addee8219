import copy
import json

import numpy as np
import xgboost
from numpy.testing import assert_allclose

from refclean.models.xgb import XGBoostClassifier

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(200, 4)).astype("float32")
CODES = VALUES[:, :3].argmax(axis=1)


def threads(model):
    return int(json.loads(model.booster_.save_config())["learner"]["generic_param"]["nthread"])


def test_it_gives_what_xgboost_s_own_classifier_gives():
    settings = {"n_estimators": 5, "subsample": 0.7, "max_bin": 32, "random_state": 3, "n_jobs": 1}
    for codes in (CODES, CODES % 2):
        ours = XGBoostClassifier(**settings).fit(VALUES, codes)
        theirs = xgboost.XGBClassifier(**settings).fit(VALUES, codes)
        assert_allclose(ours.predict_proba(VALUES), theirs.predict_proba(VALUES), atol=1e-6)
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)


def test_n_jobs_reaches_a_fitted_copy_and_leaves_the_original():
    model = XGBoostClassifier(1, n_jobs=2).fit(VALUES, CODES)
    alone = copy.copy(model).set_params(n_jobs=1)
    assert (threads(model), threads(alone)) == (2, 1)
    assert_allclose(alone.predict_proba(VALUES), model.predict_proba(VALUES))
