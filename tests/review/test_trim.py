import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from sklearn.naive_bayes import GaussianNB

import refclean as rc
from refclean.errors import OptionError, ReviewFileError

#: Heath plots that were moved onto the meadow's edge, which is at x = 500,040. One is shaded.
ACROSS, SHADED, SOUND = ["K-001", "K-007"], "K-012", "K-000"


@pytest.fixture(scope="module")
def study(field):
    cube, layer = field()
    cube = 2 * cube - 8 * ((cube.x < 500_009) & (abs(cube.y - 5_600_070) < 5))
    across = layer["plot"].isin(ACROSS)
    layer.loc[across, "geometry"] = layer[across].translate(9)
    return cube.compute(), rc.read_reference(layer, label="cover", id="plot")


@pytest.fixture
def review(study, tmp_path):
    return rc.Review(rc.extract(*study), tmp_path / "r.refclean", reviewer="first")


def centres(stack, ids):
    part = rc.select(stack, ids)
    return sorted(zip(part["x"].values.round(3), part["y"].values.round(3), strict=True))


def test_the_other_half_and_the_shade_are_proposed_and_sound_plots_stay_whole(review):
    proposal = review.propose_trim(review.stack["polygon"])
    owner, x = proposal["pixel_polygon"], proposal["x"]
    truth = owner.isin(ACROSS) & (x > 500_040) | (owner == SHADED) & (x < 500_009)
    assert (truth.sum(), (proposal & truth).sum()) == (30, 30)
    assert (proposal & ~truth).sum() <= 3
    assert review.log.empty


def test_a_trim_is_a_keep_that_found_a_fault_and_is_undone_as_one(review, study, caplog):
    table = review.trim([*ACROSS, SOUND], "straddling")
    assert table[["pixels", "dropped"]].values.tolist() == [[32, 10], [32, 10]]
    assert "nothing was decided on them: 'K-000'" in caplog.text
    review.keep("K-002")
    reopened = rc.Review(rc.extract(*study), review.path, reviewer="first")
    assert set(reopened.decisions["verdict"]) == {"keep"}
    assert (reopened.tally.trimmed, reopened.hit_rate) == (2, 2 / 3)
    assert not reopened.suspects().index.isin(ACROSS).any()
    assert reopened.cleaned["n_pixels"].sel(polygon=ACROSS).values.tolist() == [22, 22]
    assert max(centres(reopened.cleaned, ACROSS))[0] < 500_040
    reopened.undo()
    assert reopened.undo() == ACROSS
    assert reopened.cleaned.sizes == reopened.stack.sizes


def test_a_trim_holds_a_relabel_and_a_later_verdict_replaces_it(review):
    review.relabel("K-001", "meadow")
    review.trim("K-001")
    assert review.decisions.at["K-001", "new_label"] == "meadow"
    assert min(centres(review.cleaned, "K-001"))[0] > 500_040
    review.keep("K-001")
    assert review.trims.empty


@pytest.mark.parametrize("crs", [32633, 4326])
def test_the_exported_outline_holds_just_the_kept_pixels(study, tmp_path, crs):
    cube, reference = study
    review = rc.Review(rc.extract(cube, reference.to_crs(crs)), None)
    review.trim([*ACROSS, SHADED])
    review.trim(SOUND, pixels=abs(review.stack.x - 500_010) < 1)  # cuts it in two
    path = review.export(tmp_path / "out.gpkg")
    again = rc.extract(cube, rc.read_reference(path, label="cover", id="plot"))
    assert centres(again, again["polygon"]) == centres(review.cleaned, again["polygon"])
    layer = gpd.read_file(path).set_index("plot").to_crs(32633)
    assert set(layer.geom_type) == {"MultiPolygon"}
    west = reference.geometry["K-001"] & shapely.box(0, 0, 500_040, 1e7)
    assert (layer.geometry["K-001"] ^ west).area < 1e-3
    assert layer["trimmed_pixels"].dropna().to_dict() == review.trims["dropped"].to_dict()


def test_a_trim_holds_on_other_features_and_through_a_merge(review, study):
    cube, reference = study
    review.trim(ACROSS)
    other = rc.Review(rc.extract(cube[:2] * 10, reference.to_crs(4326)[::-1]), None)
    other.keep("K-001")
    other.flag("K-007")
    other.merge(review.path)
    assert centres(other.cleaned, "K-001") == centres(review.cleaned, "K-001")
    assert set(other.disputes.index) == {"K-007"}


def test_a_field_team_can_confirm_a_trimmed_plot(review, tmp_path):
    review.trim(ACROSS)
    review.revisit(ACROSS)
    layer = gpd.read_file(path := review.export(tmp_path / "trip.gpkg"), layer=0)
    layer.loc[layer["plot"].isin(ACROSS), "answer"] = ["keep", "flag"]
    layer.to_file(path, layer="trip")
    assert review.read_answers(path)["outcome"].tolist() == ["applied", "applied"]
    assert review.trims.index.tolist() == ["K-001"]
    assert review.revisits.empty


DARK_IN_TRAINING = []


class Counting(GaussianNB):
    def fit(self, X, y, sample_weight=None):
        DARK_IN_TRAINING.append(np.count_nonzero(X.sum(axis=1) < -7))
        return super().fit(X, y)


def test_only_the_cleaned_arm_trains_without_the_dropped_pixels(review):
    before = review.compare(GaussianNB(), repeats=2, progress=False)
    review.trim(SHADED, pixels=review.stack["pixels"].sum("band") < -7)
    comparison = review.compare(Counting(), repeats=2, progress=False)
    dark = review.trims.at[SHADED, "dropped"]
    # It trains in one of the two repeats, and only there do the arms differ.
    assert sorted(DARK_IN_TRAINING) == [0, 0, dark]
    assert "1 trimmed" in repr(comparison)
    assert review.history()[["flagged", "trimmed"]].values.tolist() == [[0, 1]]
    assert "Nothing is flagged" not in comparison.verdict
    assert (review.is_current(before), review.is_current(comparison)) == (False, True)


def test_the_pixels_of_a_table_are_known_by_their_values(make_stack, tmp_path, caplog):
    stack = make_stack(np.repeat(["a", "b"], 15), pixels=10, apart=10)
    stack["pixels"][:4] = stack["pixels"][-4:].values
    review = rc.Review(stack, tmp_path / "t.refclean")
    assert review.trim(0)["dropped"].tolist() == [4]
    shuffled = rc.Review(stack.isel(pixel=slice(None, None, -1)), review.path)
    assert np.array_equal(shuffled.cleaned["pixels"][::-1], stack["pixels"][4:])
    rescaled = rc.Review(stack.assign(pixels=2 * stack["pixels"]), review.path)
    assert rescaled.orphans["cause"].tolist() == ["other pixels"]
    assert rescaled.decisions.empty


def test_nothing_is_proposed_where_there_is_nothing_to_go_by(make_stack):
    for stack in (
        make_stack(["a", "b", "b"], pixels=1),
        make_stack(["a", "b"], bands=1),
        (flat := make_stack(["a", "a", "b"])).assign(pixels=0 * flat["pixels"]),
    ):
        assert not rc.Review(stack, None).propose_trim(0).any()


def test_marks_that_are_not_of_this_stack_or_take_all_are_refused(review, study):
    foreign = rc.Review(rc.extract(study[0], study[1][::-1]), None).propose_trim(ACROSS)
    for pixels in foreign, review.stack.x, [True], review.stack.x > 0:
        with pytest.raises(OptionError):
            review.trim(ACROSS, pixels=pixels)
    assert review.log.empty


# Outlines that change


def redrawn(reference, metres=-1):
    return reference.set_geometry(reference.buffer(metres))


def test_decisions_are_carried_over_to_buffered_outlines_by_id(review, study, tmp_path):
    cube, reference = study
    review.flag("K-003", "mowing")
    review.keep("K-004")
    review.trim("K-001")
    review.merge_classes("mire", into="bog")
    check = review.spot_check(2)
    check.answer(check.ids[0], "heath")
    stack, before = rc.extract(cube, redrawn(reference)[::-1]), review.path.read_bytes()
    with pytest.raises(ReviewFileError, match=r"review\.carry_over\('r\.refclean'\)"):
        rc.Review(stack, review.path)
    rc.Review(stack, tmp_path / "new.refclean").carry_over(review.path)
    later = rc.Review(stack, tmp_path / "new.refclean")
    pd.testing.assert_frame_equal(later.decisions[::-1], review.decisions)
    assert (later.classes, len(later.earlier_keeps)) == (review.classes, 0)
    assert later.spot_check(0).answers.equals(check.answers)
    assert max(centres(later.cleaned, "K-001"))[0] < 500_040
    assert review.path.read_bytes() == before


def test_a_carry_over_is_logged_and_undone_as_one(review, study, tmp_path):
    cube, reference = study
    review.flag("K-003")
    review.merge_classes("mire", into="bog")
    review.next_round()
    review.keep("K-004")
    review.flag("K-005")
    review.undo()
    stack = rc.extract(cube, redrawn(reference))
    later = rc.Review(stack, tmp_path / "new.refclean", reviewer="first")
    later.flag("K-009")
    for _ in range(2):  # The second finds nothing new.
        later.carry_over(review.path)
    assert set(later.log.query("action == 'carry over'")["reason"]) == {"r.refclean"}
    assert later.undo() == ["K-003", "K-004", "K-005"]
    assert later.decisions.index.tolist() == later.decisions_at(1).index.tolist() == ["K-009"]
    assert "mire" in later.classes
    later.redo()
    assert later.decisions.index.tolist() == ["K-003", "K-004", "K-009"]
    later.undo()

    # What was taken back stays so in the next file, and comes again when it is asked for.
    (last := rc.Review(rc.extract(cube, redrawn(reference, -1.5)), None)).carry_over(later.path)
    assert last.decisions.index.tolist() == ["K-009"]
    later.carry_over(review.path)
    last.carry_over(later.path)
    assert last.decisions.index.tolist() == ["K-003", "K-004", "K-009"]
    last.undo()
    assert last.decisions.index.tolist() == ["K-009"]


def test_ids_that_were_dealt_anew_carry_nothing(review, study):
    cube, reference = study
    review.flag("K-003")
    shifted = redrawn(reference).set_axis(np.roll(reference.index, 6))
    with pytest.raises(ReviewFileError, match="other polygons") as refusal:
        rc.Review(rc.extract(cube, shifted), None).carry_over(review.path)
    assert "carry_over" not in str(refusal.value)


def test_a_few_redrawn_outlines_are_told_the_same_way(review, study, caplog):
    cube, reference = study
    review.flag(["K-003", "K-004"])
    edited = reference.copy()
    edited.loc[["K-003"], "geometry"] = reference.loc[["K-003"]].translate(7)
    stack = rc.extract(cube, edited)
    assert len(rc.Review(stack, review.path).orphans) == 1
    assert "carry_over" in caplog.text
    (later := rc.Review(stack, None)).carry_over(review.path)
    assert later.decisions.index.tolist() == ["K-003", "K-004"]


def test_an_inward_buffer_is_no_new_imagery_and_does_not_hide_any(review, study):
    cube, reference = study
    review.keep(["K-003", "K-004"])
    assert rc.Review(rc.extract(cube, reference, inward_buffer=1), review.path).earlier_keeps.empty
    other = rc.extract(cube.copy(data=cube.values[:, ::-1]), reference, inward_buffer=1)
    assert len(rc.Review(other, review.path).earlier_keeps) == 2


def test_many_plots_in_the_shade_do_not_make_the_sunlit_part_foreign(make_stack):
    stack = make_stack(np.repeat(["heath", "mire"], 30), pixels=12, apart=3)
    shaded = np.r_[0:8, 12 : 12 * 13]  # two thirds of plot 0, and all of the next twelve
    stack["pixels"][shaded] = stack["pixels"].values[shaded] / 10 - 4
    review = rc.Review(stack, None)
    assert not review.propose_trim(0)[8:].any()
    review.flag(range(1, 13))
    assert review.propose_trim(0).values.tolist() == [True] * 8 + [False] * 4


def test_a_class_of_several_kinds_of_ground_is_trimmed_too(make_stack):
    """Most of "other" lies nearer to the heath than to the water that the plot is in."""
    stack = make_stack(np.repeat(["heath", "other"], 30), pixels=12, apart=2)
    pixels, plot = stack["pixels"].values, slice(12 * 30, 12 * 30 + 4)
    pixels[12 * 30 : 12 * 38] -= 9
    pixels[plot] = pixels[:4]
    review = rc.Review(stack, None)
    assert review.propose_trim(30).values.tolist() == [True] * 4 + [False] * 8
    assert review.propose_trim(range(31, 60)).mean() < 0.05
