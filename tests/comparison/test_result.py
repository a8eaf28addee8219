import pickle
import threading
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import cohen_kappa_score, f1_score

import refclean as rc
from refclean.errors import Cancelled

FOREST = rc.ForestClassifier(10)


class Spy(ClassifierMixin, BaseEstimator):
    """Reads the polygon from band 0, and answers what band 1 tells it to."""

    calls: ClassVar[list] = []

    def fit(self, X, y):
        self.classes_, self.taught_ = np.unique(y), (X[:, 0].astype(int), y)
        return self

    def predict(self, X):
        self.calls.append((*self.taught_, X[:, 0].astype(int), X[:, 1].astype(int)))
        return X[:, 1].astype(int)


@pytest.fixture
def spied():
    """A review of 60 polygons of 1 to 9 pixels, their labels, and the Spy's record."""
    rng = np.random.default_rng(0)
    labels = np.arange(60) % 3
    owner = np.repeat(np.arange(60), rng.integers(1, 10, 60))
    answer = np.where(rng.random(len(owner)) < 0.7, labels[owner], rng.integers(3, size=len(owner)))
    table = pd.DataFrame({"id": owner, "class": labels[owner], "a": owner, "b": answer})
    Spy.calls.clear()
    return rc.Review(
        rc.stack_from_table(table, polygon="id", label="class", bands=["a", "b"]), None
    ), labels


@pytest.mark.parametrize("weighting", ["polygon", "pixel"])
def test_scores_equal_scikit_learns_on_each_validation_set(spied, weighting):
    review, labels = spied
    flagged, relabelled = [0, 1, 2, 3, 4, 5, 6, 9], [10, 13, 16, 19]
    review.flag(flagged)
    review.relabel(relabelled, 0)
    scores = review.compare(Spy(), repeats=1, weighting=weighting).scores.squeeze()

    _, _, owner, answer = Spy.calls[0]
    weights = 1 / np.bincount(owner)[owner] if weighting == "polygon" else np.ones(len(owner))
    cleaned = np.where(np.isin(np.arange(60), relabelled), 0, labels)
    expected = {
        ("cleaned", "all"): (labels, []),
        ("random", "unchanged"): (labels, flagged + relabelled),
        ("original", "own"): (labels, []),
        ("cleaned", "own"): (cleaned, flagged),
        ("original", "best"): (cleaned, flagged),
    }
    for (arm, validation), (truth, left_out) in expected.items():
        used = ~np.isin(owner, left_out)
        pair, weight = (truth[owner[used]], answer[used]), weights[used]
        ours = scores.sel(arm=arm, validation=validation)
        assert ours["kappa"] == pytest.approx(cohen_kappa_score(*pair, sample_weight=weight))
        np.testing.assert_allclose(ours["f1"], f1_score(*pair, average=None, sample_weight=weight))


def test_the_arms_train_on_what_they_should_and_never_on_validation_polygons(spied):
    review, labels = spied
    flagged = set(range(15))
    review.flag(flagged)
    review.compare(Spy(), repeats=1)
    taught = [set(polygons) for polygons, *_ in Spy.calls]
    original = max(taught, key=len)
    cleaned = original - flagged
    (random,) = [polygons for polygons in taught if polygons not in (original, cleaned)]
    assert len(taught) == 3
    assert len(original) == 30
    assert random < original
    assert sorted(labels[list(random)]) == sorted(labels[list(cleaned)])
    assert all(set(tested) == set(range(60)) - original for _, _, tested, _ in Spy.calls)


def test_no_fit_is_made_twice(spied):
    review, _ = spied
    review.compare(Spy(), repeats=8)
    trains = sum(7 in polygons for polygons, *_ in Spy.calls)
    assert len(Spy.calls) == 8
    review.flag(7)
    review.compare(Spy(), repeats=8)
    # Only the repeats in which 7 trains need a cleaned and a random arm.
    assert 8 + trains <= len(Spy.calls) <= 8 + 2 * trains < 24
    made = len(Spy.calls)
    review.keep(8)
    review.next_round()
    review.compare(Spy(), repeats=8)
    review.undo()
    review.undo()
    review.compare(Spy(), repeats=8)
    assert len(Spy.calls) == made


def test_a_huge_polygon_does_not_swamp_training(make_stack):
    stack = rc.concat(
        [make_stack([0, 0, 1, 1], pixels=30), make_stack([0], pixels=50_000, ids=[99])]
    )
    stack["pixels"][:, 0], stack["pixels"][:, 1] = stack["pixel_polygon"], 0
    Spy.calls.clear()
    rc.Review(stack, None).compare(Spy(), repeats=6)
    assert max((polygons == 99).sum() for polygons, *_ in Spy.calls) == 100


def test_early_results_are_the_first_repeats_and_the_seed_fixes_all(make_stack):
    stack = make_stack(np.arange(60) % 3, apart=2)
    reviews = rc.Review(stack, None), rc.Review(stack, None)
    for review in reviews:
        review.flag(range(9))
    stream = reviews[0].iter_compare(FOREST, repeats=5)
    reviews[0].flag(range(9, 30))
    early = list(stream)
    whole = reviews[1].compare(rc.ForestClassifier(10, n_jobs=1), repeats=5)
    assert [result.repeats for result in early] == [1, 2, 3, 4, 5]
    xr.testing.assert_identical(early[1].scores, whole.scores.isel(repeat=[0, 1]))
    assert early[-1].gain() == whole.gain()
    assert reviews[1].compare(FOREST, repeats=5, seed=1).gain() != whole.gain()


def test_without_decisions_no_gain_is_shown(make_stack):
    shown = repr(rc.Review(make_stack(np.arange(30) % 3), None).compare(FOREST, repeats=2))
    assert "original" in shown
    assert "+0.0" not in shown


def test_cancelling_stops_and_records_nothing(make_stack):
    review, cancel = rc.Review(make_stack(np.arange(30) % 3), None), threading.Event()
    stream = review.iter_compare(FOREST, repeats=500, cancel=cancel)
    next(stream)
    cancel.set()
    with pytest.raises(Cancelled):
        next(stream)
    assert review.history().empty


def test_every_kind_of_model_runs_side_by_side(make_stack):
    review = rc.Review(make_stack(["a", "b", "c"] * 30, apart=8), None)
    review.flag(0)
    models = ["forest", "adaboost", "xgboost", LinearDiscriminantAnalysis(), FOREST]
    result = review.compare(models, repeats=2)
    names = ["forest 1", "adaboost", "xgboost", "LinearDiscriminantAnalysis", "forest 2"]
    assert result.scores["model"].values.tolist() == names
    assert result.scores["kappa"].min() > 0.8
    assert all(f"{name}: " in result.verdict for name in names)


def test_shuffled_labels_give_kappa_near_zero(make_stack):
    stack = make_stack(np.arange(240) % 3)
    stack["label"].values[:] = np.random.default_rng(0).permutation(stack["label"].values)
    assert abs(rc.Review(stack, None).compare(FOREST, repeats=6).scores["kappa"].mean()) < 0.06


def test_lone_and_lost_classes_are_named(make_stack):
    review = rc.Review(make_stack(["a", "b", "gone"] * 10 + ["lone"]), None)
    review.flag(range(2, 30, 3))
    result = review.compare(FOREST, repeats=4)
    assert "No polygon is left of the class 'gone'" in result.verdict
    assert "no map can show it. The test leaves the flagged polygons unscored" in result.verdict
    assert not result.helped
    assert "Could not judge the classes 'gone', 'lone'" in result.notes[0]


def test_relabels_have_their_share_reported_apart(make_stack):
    labels = np.arange(90) % 3
    stack = make_stack(labels, apart=3)
    stack["label"].values[:30:3] = 1
    review = rc.Review(stack, None)
    review.relabel(range(0, 30, 3), 0)
    gain = review.compare(FOREST, repeats=6).gain()
    assert gain.from_relabels == pytest.approx(gain.mean)
    assert gain.mean > 0
    review.relabel(1, "a new class")
    review.flag(2)
    result = review.compare(FOREST, repeats=3)
    assert result.classes == [0, 1, 2, "a new class"]
    assert "Relabels, for which random removal is no control" in result.verdict


def test_an_independent_stack_is_scored_and_decides(make_stack):
    labels = np.arange(150) % 3
    planted, key = rc.datasets.plant_errors(make_stack(labels), share=0.3, kind="any")
    review = rc.Review(planted, None)
    review.flag(key.index)
    result = review.compare(FOREST, repeats=8, validation=make_stack(labels, seed=1))
    assert result.helped
    assert f"{result.gain('random', 'independent')}" in result.verdict
    assert result.confusion().to_numpy().sum() == pytest.approx(150)


def test_a_validation_stack_that_overlaps_is_refused(pines):
    review = rc.Review(pines.stack, None)
    with pytest.raises(rc.RefcleanError, match="its polygons 1, 500 lie"):
        review.compare(validation=rc.select(pines.stack, [1, 500]))


def test_a_validation_table_that_repeats_polygons_is_refused(make_stack):
    stack = make_stack(np.arange(30) % 3)
    with pytest.raises(rc.RefcleanError, match="its polygons 4, 2 lie"):
        rc.Review(stack, None).compare(FOREST, repeats=1, validation=rc.select(stack, [4, 2]))


def test_a_pickled_comparison_has_its_scores_and_its_median_model(make_stack):
    review = rc.Review(make_stack(np.arange(30) % 3, apart=2), None)
    review.flag(0)
    result = review.compare(FOREST, repeats=3)
    copy, pixels = pickle.loads(pickle.dumps(result)), review.stack["pixels"].values
    xr.testing.assert_identical(copy.scores, result.scores)
    np.testing.assert_array_equal(
        *(r.median_estimator()[0].predict(pixels) for r in (copy, result))
    )


def test_the_confusion_matrix_is_the_median_repeats(make_stack):
    result = rc.Review(make_stack(np.arange(60) % 3, apart=2), None).compare(FOREST, repeats=5)
    matrix = result.confusion("original", "all").to_numpy()
    rows, columns = np.indices(matrix.shape).reshape(2, -1)
    kappas = result.scores["kappa"].sel(arm="original", validation="all")
    assert cohen_kappa_score(rows, columns, sample_weight=matrix.ravel()) == pytest.approx(
        float(kappas.median())
    )


@pytest.mark.parametrize("crs", ["EPSG:32633", None])
def test_the_same_polygons_on_another_image_are_refused(field, crs):
    cube, layer = field(crs)
    reference = rc.read_reference(layer, label="cover", id="plot")
    review = rc.Review(rc.extract(cube, reference[:30]), None)
    later = (cube + 0.1).isel(x=slice(None, None, 2)).assign_coords(x=cube["x"][::2] + 0.3)
    elsewhere = reference.to_crs(4326) if crs else reference
    with pytest.raises(rc.RefcleanError, match="not independent: its polygons 'K-029' lie"):
        review.compare(FOREST, repeats=1, validation=rc.extract(later, elsewhere[29:]))
    result = review.compare(FOREST, repeats=1, validation=rc.extract(later, elsewhere[30:]))
    assert result.confusion().to_numpy().sum() == pytest.approx(6)


def test_independent_polygons_that_touch_reviewed_ones_are_not_scored(field):
    cube, layer = field()
    layer.geometry = layer.envelope
    beside = layer[:1].assign(plot="beside", geometry=layer[:1].translate(6))
    reference = rc.read_reference(pd.concat([layer, beside]), label="cover", id="plot")
    review, held_back = rc.Review(rc.extract(cube, reference[:30]), None), reference[30:]
    result = review.compare(FOREST, repeats=1, validation=rc.extract(cube, held_back))
    assert result.confusion().to_numpy().sum() == pytest.approx(6)
    assert "'beside' touch reviewed ones" in result.notes[0]


def test_the_papers_split_says_that_neighbours_leak(pines, field):
    review = rc.Review(pines.stack, None)
    ours, papers = (review.compare(FOREST, repeats=3, split=s) for s in ("spatial", "polygon"))
    assert "touch a training polygon" in papers.notes[-1]
    assert ours.notes == []
    assert ours.scores["kappa"].mean() < papers.scores["kappa"].mean() - 0.1
    with pytest.raises(rc.RefcleanError, match="whole polygons"):
        review.compare(split="pixel")


def test_a_class_under_cloud_is_named(field):
    cube, layer = field()
    stack = rc.extract(cube.where(cube["x"] > 500_040), rc.read_reference(layer, label="cover"))
    for result in (
        rc.Review(stack, None).compare(FOREST, repeats=1),
        rc.cross_validate(stack, FOREST),
    ):
        assert "No polygon of the class 'heath' has a pixel with data" in repr(result)


def test_user_text_is_escaped_and_wrong_names_are_explained(make_stack):
    review = rc.Review(make_stack(["a", "b", "<b>x</b>"] * 4), None)
    review.flag(range(2, 12, 3))
    result = review.compare(FOREST, repeats=2)
    assert "&lt;b&gt;x" in result._repr_html_()
    assert "<b>x" not in result._repr_html_() + review._repr_html_()
    with pytest.raises(rc.RefcleanError, match="Did you mean 'unchanged'"):
        result.gain(validation="unchange")
