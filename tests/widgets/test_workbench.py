import gc
import re
import threading
import weakref

import geopandas as gpd
import ipywidgets as ipw
import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import refclean as rc
from refclean.errors import OptionError, StackError, UnknownPolygonError
from refclean.stacks.stack import user_table, with_labels
from refclean.widgets.panels import comparison
from refclean.widgets.profile_plot import _shortened
from refclean.widgets.state import EARLIER_KEEPS, NOT_APPLIED


def shown_rows(html):
    return [int(row) for row in re.findall(r'data-action="look" data-value="(\d+)"', html)]


def test_one_selection_is_shared_by_every_panel(bench):
    bench.selection = [130, 102]
    bench.wait()
    assert bench.selection == [130, 102]
    assert bench.panels.scatter.points.source.selected.indices == [30, 2]
    assert bench.panels.map.points.source.selected.indices == [30, 2]
    assert (
        shown_rows(bench.panels.chips.strip.html)
        == shown_rows(bench.panels.table.table.html)
        == [30, 2]
    )
    assert len(bench.panels.spectra.figure.lines.data["ys"]) == 2 + 1

    bench.panels.map.points.source.selected.indices = [5, 47]
    assert bench.selection == [147, 105]
    with pytest.raises(UnknownPolygonError, match="99"):
        bench.selection = [99]
    assert bench.selection == [147, 105]


def test_a_lasso_of_everything_is_drawn_a_page_at_a_time(bench, click):
    bench.selection = range(100, 148)
    bench.wait()
    assert shown_rows(bench.panels.chips.strip.html) == list(range(10))
    assert "of 48" in bench.panels.chips.strip.html and "24 of 48" in bench.panels.table.table.html
    click(bench.panels.chips.strip, "turn", 10)
    bench.wait()
    assert shown_rows(bench.panels.chips.strip.html) == list(range(10, 20))
    click(bench.panels.selected.widget, "only", 1)
    assert bench.selection == list(range(116, 132))


def test_the_queue_is_walked_and_decided(bench, press, decide):
    review = bench.review
    press(bench, "arrowdown")
    [first] = bench.selection
    decide(bench, "relabel")
    [second] = bench.selection
    decide(bench, "flag", reason="shade", words=" by a {fir} ")
    [third] = bench.selection
    bench.wait()
    assert {first, second} == {100, 147}
    assert review.decisions.loc[first, "new_label"] == {100: "bog", 147: "wood"}[first]
    assert review.decisions.loc[second, "reason"] == "shade; by a {fir}"

    press(bench, "arrowdown", "arrowup")
    assert bench.selection == [third]
    decide(bench, "keep", reason="shade", words="seen in May")
    decide(bench, "undo")
    assert bench.selection == [third] and third not in review.decisions.index
    decide(bench, "redo")
    assert review.decisions.loc[third, ["verdict", "reason"]].tolist() == ["keep", "seen in May"]
    assert len(bench.selection) == 1 and bench.selection[0] not in review.decisions.index


def test_a_relabelled_polygon_is_listed_with_both_its_classes(bench, press, decide):
    panels = bench.panels
    press(bench, "arrowdown")
    [first] = bench.selection
    old, new = {100: ("wood", "bog"), 147: ("bog", "wood")}[first]
    decide(bench, "relabel")
    assert panels.runner.status[0] == f"Relabelled polygon {first} to {new}."
    bench.selection = first
    bench.wait()
    for pane in (panels.queue.list, panels.table.table, panels.selected.story):
        assert f"Relabelled from {old}" in pane.html and "Relabelled to" not in pane.html


def test_a_polygon_to_revisit_keeps_its_question_and_leaves_the_queue(bench, press, decide):
    panels = bench.panels
    press(bench, "arrowdown")
    [first] = bench.selection
    decide(bench, "revisit", words="still wet?")
    assert bench.review.revisits["reason"].to_dict() == {first: "still wet?"}
    assert panels.runner.status[0] == f"Marked polygon {first} to revisit: still wet?"
    assert bench.review.decisions.empty and bench.selection not in ([], [first])
    assert "<b>1</b> to revisit" in panels.header.tally.html
    assert panels.scatter.points.source.data["marker"][first - 100] == "diamond"
    bench.review.next_round()
    bench.wait()
    assert f'data-value="{first - 100}"' not in panels.queue.list.html
    bench.selection = first
    decide(bench, "keep")
    assert bench.review.revisits.empty and "revisit" not in panels.header.tally.html


def test_a_decision_counts_once_and_only_on_the_screen_that_it_was_made_on(bench, press, decide):
    press(bench, "arrowdown")
    [first], seen = bench.selection, bench.panels.decide.bar.offered
    assert [decide(bench, "flag", seen=seen, id="sent thrice") for _ in range(3)] == [""] * 3
    assert "had changed" in decide(bench, "keep", seen=seen)
    seen = bench.panels.decide.bar.offered
    press(bench, "arrowdown", "arrowup")
    assert "had changed" in decide(bench, "flag", seen=seen)
    seen = bench.panels.decide.bar.offered
    bench.review.keep(120)
    assert "had changed" in decide(bench, "undo", seen=seen)
    assert bench.review.log["polygon"].tolist() == [first, 120]


def test_a_selection_is_on_offer_once_its_chips_or_their_failure_show(bench, monkeypatch):
    bar, chips = bench.panels.decide.bar, bench.panels.chips
    with bench.panels.runner.lock:
        bench.selection = 105
        assert not bar.offered["drawn"]
    bench.wait()
    assert bar.offered["drawn"] and shown_rows(chips.strip.html) == [5]

    def unreadable(*_):
        raise OptionError("The disk is gone.")

    monkeypatch.setattr(chips, "_chip", unreadable)
    bench.selection = 106
    bench.wait()
    assert bar.offered["drawn"] and "The disk is gone" in chips.close_up.html
    assert chips.strip.html == ""


def test_a_dispute_heads_the_queue_and_a_decision_settles_it(bench, press, decide, tmp_path):
    review, queue = bench.review, bench.panels.queue
    review.keep(120)
    rc.Review(review.stack, tmp_path / "bo.refclean", reviewer="bo").flag(120, reason="shade")
    review.merge([tmp_path / "bo.refclean"])
    bench.wait()
    assert "1 polygon in dispute" in queue.notices.html
    assert str(review.errors_left()) in queue.summary.html
    press(bench, "arrowdown")
    assert bench.selection == [120] and "shade" in bench.panels.selected.story.html
    decide(bench, "flag")
    assert review.disputes.empty and queue.notices.html == ""


def test_a_class_is_offered_only_if_it_is_suggested_for_the_whole_selection(bench):
    bench.selection = 100
    assert bench.panels.decide.bar.offered["presets"] == {"label": "bog"}
    bench.selection = [100, 147]
    assert bench.panels.decide.bar.offered["presets"] == {}


def test_earlier_verdicts_can_be_left_out_and_are_not_replaced_in_silence(bench, decide, click):
    bench.review.flag(100)
    bench.selection = [100, 101, 102]
    decide(bench, "keep")
    assert bench.panels.runner.status[0] == "Kept 3 polygons. That replaces 1 earlier verdict."
    bench.selection = [102, 103]
    click(bench.panels.selected.widget, "undecided")
    assert bench.selection == [103]


def test_what_cannot_be_done_is_said_until_the_next_step(bench, press, decide):
    status = bench.panels.status.widget
    assert set(bench.panels.decide.bar.offered["off"]) == {
        "flag",
        "keep",
        "revisit",
        "relabel",
        "undo",
        "redo",
    }
    bench.selection = [120, 121]
    assert "Choose the new class" in decide(bench, "relabel", label="")
    for act, words in [
        (lambda: press(bench, "o"), "No selected polygon lies among other classes"),
        (bench.panels.header.next_round.click, "Nothing has been decided"),
    ]:
        act()
        assert words in status.html and "rc-error" in status.html
        press(bench, "arrowright")
        assert words not in status.html and "rc-error" not in status.html
    assert (bench.review.revision, bench.selection) == (0, [120, 121])


def test_strangers_and_errors_are_drawn_on_top(bench):
    points = bench.panels.scatter.points
    assert points._on_top.indices == [0, 47]
    bench.review.flag(120)
    bench.review.keep(100)
    assert points._on_top.indices == [20, 47]
    assert np.argsort(points.source.data["size"])[-2:].tolist() == [47, 20]


def test_no_verdict_is_worded_before_the_last_repeat(open_bench, field, monkeypatch):
    monkeypatch.setattr(comparison, "_SECONDS_BETWEEN_UPDATES", 0)
    bench, shown = open_bench(field[1], repeats=4), []
    bench.panels.verdict.verdict.observe(lambda change: shown.append(change.new), "html")
    bench.review.flag([100, 147])
    bench.wait()
    assert sum("so far" in html for html in shown) == 4
    assert ["rc-sentence" in html for html in shown] == [False] * (len(shown) - 1) + [True]
    assert not [html for html in shown[:-1] if re.search("rc-good|rc-bad", html)]


def test_a_result_from_before_a_decision_is_never_shown(bench):
    review = bench.review
    with bench.panels.runner.lock:
        review.flag(100)
        assert bench.comparison is None and "Retraining" in bench.panels.verdict.verdict.html
        review.compare(GaussianNB(), repeats=2, progress=False)
        shown = []
        bench.panels.verdict.verdict.observe(lambda _: shown.append(bench.comparison), "html")
        review.flag(147)
    bench.wait()
    assert {result.summary()["flagged"] for result in shown if result} == {2}
    assert bench.comparison.verdict == review.compare(GaussianNB(), repeats=2).verdict
    assert str(bench.comparison.gain(validation="own")) in bench.panels.verdict.detail.html


def test_rounds_are_laid_out_without_flags_and_can_be_revisited(bench):
    def drawn(column):
        return bench.panels.scatter.points.source.data[column]

    first = drawn("x").copy()
    with bench.panels.runner.lock:
        bench.review.flag(100)
        bench.panels.header.next_round.click()
    bench.review.keep(101)
    bench.wait()
    assert np.flatnonzero(np.isnan(drawn("x"))).tolist() == [0]
    assert drawn("marker")[:3].tolist() == ["x", "square", "circle"]
    assert bench.review.history().index.get_level_values("round").tolist() == [1, 2]
    bench.panels.scatter.rounds.value = 1
    bench.wait()
    np.testing.assert_array_equal(drawn("x"), first)
    assert drawn("marker")[:3].tolist() == ["x", "circle", "circle"]


def test_an_earlier_round_keeps_its_crosses_and_its_classes(bench):
    review, drawn = bench.review, bench.panels.scatter.points.source.data
    review.flag(100)
    bench.wait()
    bench.panels.scatter.perplexity.value = 10
    bench.wait()
    review.next_round()
    review.relabel(101, "wood")
    bench.wait()
    assert (np.isnan(drawn["x"][0]), drawn["label"][1]) == (True, "wood")
    bench.panels.scatter.rounds.value = 1
    bench.wait()
    assert np.isfinite(drawn["x"]).all()
    assert (drawn["marker"][0], drawn["label"][1]) == ("x", "bog")
    assert drawn["shade"][1] == drawn["shade"][2]


def test_a_relabel_to_the_own_class_is_called_a_keep(bench, decide):
    bench.selection = 101
    decide(bench, "relabel", label="bog")
    assert bench.panels.runner.status == ("Kept polygon 101.", False)
    assert bench.review.hit_rate == 0


def test_decisions_that_no_longer_count_are_offered_for_a_new_look(
    field, open_bench, tmp_path, click, decide
):
    _, stack = field
    last_year = rc.Review(
        stack.assign(pixels=stack["pixels"].roll(pixel=9)), tmp_path / "field.refclean"
    )
    last_year.keep([120, 130])
    last_year.flag([110, 111])
    bench = open_bench(
        with_labels(rc.select(stack, [*range(100, 111), *range(112, 148)]), {110: "wood"})
    )
    notices, story = bench.panels.queue.notices, bench.panels.selected.story
    assert re.findall(r": (\d)\.", notices.html) == ["2", "1", "1"]

    click(notices, "only", NOT_APPLIED)
    assert bench.selection == [110] and "flagged when its label was bog" in story.html
    click(notices, "only", EARLIER_KEEPS)
    for _ in range(2):
        assert bench.selection in ([120], [130]) and "Kept on other imagery." in story.html
        decide(bench, "keep")
    assert bench.review.earlier_keeps.empty and "other imagery" not in notices.html
    assert "second look is done" in bench.panels.runner.status[0]


def test_export_replaces_only_an_earlier_export(bench, tmp_path):
    (tmp_path / "notes.csv").write_text("mine", encoding="utf-8")
    for name, polygon in ("notes.csv", 100), ("out.gpkg", 101), ("out.gpkg", 102):
        bench.review.flag(polygon)
        bench.panels.header.file.value = name
        bench.panels.header.export.click()
        bench.wait()
        assert bench.panels.runner.status[1] == (name == "notes.csv")
    assert (tmp_path / "notes.csv").read_text(encoding="utf-8") == "mine"
    assert (gpd.read_file(tmp_path / "out.gpkg")["verdict"] == "flag").sum() == 3


def test_opening_the_file_again_leaves_nothing_of_the_first_workbench(field, tmp_path):
    cube, stack = field
    widgets, threads = len(ipw.widget._instances), set(threading.enumerate())

    def run_cell():
        review = rc.Review(stack, tmp_path / "again.refclean")
        return rc.workbench(review, cube=cube, model=GaussianNB(), repeats=10**6)

    first = run_cell()
    first.review.flag(100)
    runner, state = first.panels.runner, weakref.ref(first.panels.state)
    second = run_cell()
    assert first.comm is None and runner.wait(60)
    second.close()
    assert second.wait(60)
    del first, runner
    gc.collect()
    assert state() is None
    assert len(ipw.widget._instances) == widgets
    assert not [t for t in set(threading.enumerate()) - threads if t.name.startswith("refclean")]


def test_an_excluded_class_is_neither_plotted_nor_queued(open_bench, field):
    state = open_bench(field[1], exclude="heath").panels.state
    assert np.flatnonzero(np.isnan(state.points[:, 0])).tolist() == list(range(16, 32))
    assert not set(state.queue) & set(range(16, 32))


@pytest.mark.parametrize("bands", [1, 2])
def test_few_bands_without_wavelengths(open_bench, make_field, bands):
    cube, stack = make_field(bands=bands, wavelengths=None)
    bench = open_bench(stack, cube=cube)
    bench.selection, bench.panels.spectra.pixels.value = 105, True
    bench.wait()
    assert "data:image/png" in bench.panels.chips.close_up.html
    assert [len(line) for line in bench.panels.spectra.figure.lines.data["ys"]] == [2] * (9 + 2)


def test_without_a_cube_the_map_has_outlines_only(open_bench, field):
    bench = open_bench(field[1])
    assert bench.panels.chips is None
    assert len(bench.panels.map.outlines.data["x"]) == 48 * 6 - 1


def test_a_table_of_300_classes(open_bench, make_stack, click):
    stack = with_labels(make_stack([0, 1] * 160, pixels=2), {i: i % 300 for i in range(320)})
    bench = open_bench(stack, repeats=1)
    assert bench.panels.map is None and bench.panels.header.file.value.endswith(".csv")
    click(bench.panels.scatter.legend.widget, "all")
    click(bench.panels.scatter.legend.widget, "toggle", 19)
    assert np.flatnonzero(np.isfinite(bench.panels.scatter.points.source.data["x"])).tolist() == [
        19,
        319,
    ]


def test_the_map_follows_the_focus_from_scan_to_scan(open_bench, field):
    cube, stack = field
    scans = [cube[:, :, :24], cube[:, :, 24:]]
    plots = rc.read_reference(user_table(stack).reset_index(drop=True), label="cover", id="plot")
    bench = open_bench(rc.extract(scans, plots), cube=scans)
    bench.selection = 107
    x = bench.panels.map.points.source.data["x"]
    assert np.isnan(x[:4]).all() and x[4:8].tolist() == [2.5, 8.5, 14.5, 20.5]


def test_bad_arguments_are_refused_before_anything_opens(field):
    with pytest.raises(OptionError, match="needs a Review"):
        rc.workbench(field[1])
    with pytest.raises(StackError, match="no column 'picture'"):
        rc.workbench(rc.Review(field[1], None), photos="picture")


def test_a_comparison_that_cannot_run_leaves_the_rest_working(field):
    bench = rc.workbench(rc.Review(field[1], None), model="frost")
    bench.wait()
    assert "forest" in bench.panels.verdict.verdict.html and bench.panels.runner.status[1]
    assert len(bench.panels.state.queue) == 48
    bench.close()


def test_long_band_names_keep_what_tells_them_apart():
    names = ["band 1 reflectance", "band 2 reflectance", "ground_share_within_2.5m"]
    assert _shortened(names) == ["band 1", "band 2", "ground_sh…_2.5m"]
