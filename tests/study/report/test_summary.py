import re

import numpy as np
import pandas as pd
import pytest

import refclean as rc
from refclean.study.report.quality import grade
from refclean.study.report.wording import and_list, area, percent


@pytest.mark.parametrize(
    ("apart", "word", "low", "high"), [(9, "Good", 97, 100), (0, "Poor", 20, 46)]
)
def test_a_good_map_and_a_guess_open_differently(report, make_stack, apart, word, low, high):
    review = rc.Review(make_stack(["a", "b", "c"] * 20, apart=apart), None)
    comparison = review.compare(repeats=4)
    summary = report(review, comparison=comparison).text("summary")
    said = int(re.search(rf"{word}: one made from this reference is \w+ (\d+)% right", summary)[1])
    scores = comparison.scores["accuracy"].sel(arm="cleaned", validation=comparison.headline)
    assert low <= said <= high
    assert said == pytest.approx(100 * scores.mean().item(), abs=1)
    assert ("Calling every polygon a would be right 33%" in summary) == (word == "Poor")
    assert ("Survey more plots of" in summary) == (word == "Poor")
    assert "kappa" not in summary


def test_a_map_that_only_finds_the_commonest_class_is_not_good():
    assert [grade(0.9, 0.8), grade(0.9, 0.5), grade(0.9, 0), grade(0.6, 0.55)] == [
        *("good", "fair", "poor", "poor")
    ]


@pytest.mark.parametrize(("rightly", "answer"), [(True, "Yes, by more"), (False, "No, it made")])
def test_it_says_whether_the_decisions_helped(report, make_stack, rightly, answer):
    truth, other = ["a", "b"] * 40, {"a": "b", "b": "a"}
    stack, swapped = make_stack(truth, apart=8), range(0, 56, 2)
    labels = [other[label] if n in swapped and rightly else label for n, label in enumerate(truth)]
    review = rc.Review(stack.assign(label=("polygon", labels)), None)
    review.relabel(swapped, "a" if rightly else "b")
    independent = make_stack(truth, apart=8, seed=1)
    page = report(review, comparison=review.compare(repeats=6, validation=independent))
    summary = page.text("summary")
    before, after = re.search(r"was ([\d.]+)% .* and is ([\d.]+)% now", summary).groups()
    assert answer in summary
    assert (float(after) > float(before)) == rightly
    assert ("Go over the decisions again" in summary) != rightly


def test_the_steps_follow_the_review(report, make_stack):
    truth = ["a", "b"] * 10
    review = rc.Review(make_stack(truth, apart=8), None)
    assert "Do a blind spot check" in report(review).text("summary")
    review.revisit([1, 2], reason="Still grazed?")
    spot = review.spot_check(3)
    first, *others = spot.ids
    spot.answer(first, "a" if truth[first] == "b" else "b")
    page = report(review)
    assert "Finish the spot check. It lacks 2 answers. Visit 2 polygons" in page.text("summary")
    assert page.text("left").count("Still grazed?") == 2
    assert review.errors_left().sentence in page.text("left")
    for polygon in others:
        spot.answer(polygon, truth[polygon])
    assert "Decide on the 1 label that the spot check" in report(review).text("summary")


def test_polygons_that_wait_for_a_visit_are_not_among_the_next_suspects(report, striped):
    review = rc.Review(striped.stack, None)
    review.revisit(striped.wrong[:2])
    page = report(review)
    listed = set(re.findall(r"<b>(.+?)</b>", page.part("suspects")))
    assert listed & set(striped.wrong) == set(striped.wrong[2:])
    others = striped.stack.sizes["polygon"] - 2
    assert f"of the {others} undecided polygons with no visit pending" in page.text("left")

    review.revisit(striped.stack["polygon"].values)
    page = report(review)
    assert "has a decision, or waits for a visit." in page.text("left")
    assert "suspect" not in page.text("summary")


def test_no_sentence_gives_python(report, striped):
    review = rc.Review(striped.stack, None)
    review.flag(striped.wrong)
    page = report(review, cube=striped.cube, comparison=review.compare(repeats=2, split="polygon"))
    for name in ("summary", "accuracy", "comparison", "left", "data", "decisions"):
        assert not re.search(r"\w=|\w\(|rc\.|review\.\w", page.text(name))


def test_numbers_are_not_rounded_to_nothing_or_to_all():
    assert [*map(percent, (0, 0.002, 0.384, 0.998, 1))] == [
        *("0%", "under 1%", "38%", "over 99%", "100%")
    ]
    sizes = [area(size, "hectares") for size in (0.0481, 4.81, 48.1, 4810.2)]
    assert sizes == ["0.048", "4.81", "48.1", "4,810"]
    assert [and_list("a"), and_list("abc"), and_list("abcd", 3)] == [
        *("a", "a, b and c", "a, b and 2 more")
    ]


def test_a_merge_of_classes_is_told_and_is_no_error(report, make_stack):
    review = rc.Review(make_stack(["a", "b", "c"] * 6), None)
    review.merge_classes(["a", "b"], into="<ab>")
    page = report(review)
    assert "1 change was made to the legend." in page.text("summary")
    assert "a and b became <ab>" in page.text("summary")
    assert [row[0] for row in page.rows("classes").values()] == ["polygons that train", "12", "6"]


def test_classes_that_overlap_are_offered_for_merging_and_not_for_more_plots(report, make_stack):
    stack = make_stack(["x", "x", "c"] * 60, apart=8)
    review = rc.Review(stack.assign(label=("polygon", ["a", "b", "c"] * 60)), None)
    summary = report(review).text("summary")
    points = int(re.search(r"Consider merging a and b\..*? about (\d+) points", summary)[1])
    assert points == pytest.approx(33, abs=10)  # Half of the two thirds are guessed wrongly.
    assert "Survey more plots" not in summary


def test_accuracy_is_told_by_area_too_where_the_small_polygons_are_the_hard_ones(report):
    rng, truth = np.random.default_rng(0), np.arange(80) % 2
    owner = np.repeat(np.arange(80), np.where(np.arange(80) < 40, 1, 49))
    # The 40 single pixels say nothing of their class, and the 40 large polygons cannot be missed.
    values = rng.normal(size=len(owner)) + np.where(owner < 40, 0, 20 * truth[owner] - 10)
    table = pd.DataFrame({"plot": owner, "cover": truth[owner], "red": values})
    review = rc.Review(rc.stack_from_table(table, polygon="plot", label="cover"), None)
    comparison = review.compare(repeats=4)
    right = comparison.by_polygon()
    assert (right.loc[40:] == 1).all()
    summary = report(review, comparison=comparison).text("summary")
    assert f"about {right.mean():.0%} right" in summary
    assert right.mean() == pytest.approx(0.75, abs=0.1)
    assert "By area it is 99%" in summary
