import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from refclean.errors import ModelError
from refclean.models.registry import NAMED_MODELS, make_estimator, model_name


@pytest.mark.parametrize("name", NAMED_MODELS)
def test_a_name_gives_a_seeded_classifier_of_that_name(name):
    estimator = make_estimator(name, seed=7, n_jobs=1)
    assert (model_name(estimator), estimator.random_state, estimator.n_jobs) == (name, 7, 1)


def test_a_pipeline_is_copied_and_seeded_inside():
    given = make_pipeline(StandardScaler(), RandomForestClassifier(5, n_jobs=3))
    made = make_estimator(given, seed=0)
    assert (made[-1].random_state, made[-1].n_jobs, made[-1].n_estimators) == (0, 3, 5)
    assert given[-1].random_state is None
    assert model_name(given) == "RandomForestClassifier"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("forrest", "Did you mean 'forest'"),
        (SVC, r"Write SVC\(\)"),
        (LinearRegression(), "not a classifier"),
        (None, "not a classifier"),
    ],
)
def test_what_is_no_model_is_refused(model, message):
    with pytest.raises(ModelError, match=message):
        make_estimator(model, seed=0)
