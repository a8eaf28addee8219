import re

import geopandas as gpd
import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.spatial import KDTree

from .lab import LAPTOP, until

pytestmark = pytest.mark.browser

HTML = "<img src=x onerror='window.ran=1'>$$a$$"
SETUP = f"""import itertools, threading
from PIL import Image
from sklearn.naive_bayes import GaussianNB
import refclean as rc
scene = rc.datasets.indian_pines()
cube, plots = scene.cube[::4], scene.reference[::4].reset_index(drop=True).drop(columns="label")
plots["cover"] = plots["cover"].replace("Woods", {HTML!r})
plots["cover"] = plots["cover"].replace("Corn-notill", "Maize on untilled land after winter cover")
plots = plots.assign(observer=[["ann", {HTML!r}][i % 2] for i in plots.index], photo="field.png")
Image.new("RGB", (80, 60), "green").save("field.png")
plots = rc.read_reference(plots.assign(plot=plots.index), label="cover", id="plot")
stack = rc.extract(cube, plots)
runs = itertools.count()"""
SHOW = """review = rc.Review(stack, f"run{next(runs)}.refclean")
bench = rc.workbench(review, cube=cube, model=GaussianNB(), repeats=3)
bench"""

LONG_WORDS = """review.flag(stack.polygon[stack.label == "Wheat"])
review.relabel(0, "Corn")
bench.wait()
bench.selection = [review.suspects()["evidence"].str.len().idxmax(), *range(209)]"""
SLOW_WORK = """import os, time
from refclean.core.display import progress_bar
for _ in progress_bar("Sorting", iter(lambda: os.path.exists("enough"), True)):
    time.sleep(0.02)"""
SEASON = """crops, pines = rc.datasets.crops(), (cube, stack)
cube, stack = crops.cube, rc.extract(crops.cube, crops.reference[::5])"""
FITS = "(el) => el.scrollWidth <= el.clientWidth + 1 && el.scrollHeight <= el.clientHeight + 1"


@pytest.fixture(scope="module")
def opened(lab):
    lab.write("bench.ipynb", SETUP, SHOW, "bench", SLOW_WORK)
    with lab.open("bench.ipynb") as notebook:
        notebook.run_cell(0)
        yield notebook


@pytest.fixture
def notebook(opened):
    """A fresh review, in which each polygon's id is its row."""
    opened.run_cell(1)
    opened.run("assert bench.wait(150)")
    yield opened
    assert opened.errors == []


@pytest.fixture
def view(notebook):
    return notebook.bench()


def await_selection(notebook, rows):
    until(lambda: sorted(notebook.value("bench.selection")) == sorted(rows), f"selection {rows}")


def await_decisions(notebook, column, expected):
    query = f"list(review.decisions[{column!r}].dropna().items())"
    until(lambda: dict(notebook.value(query)) == expected, f"{column} to be {expected}")


def test_lasso_box_click_add_subtract_and_hover(notebook, view):
    page, places = view.page, view.places()
    left, top, right, bottom = np.add(view.frame(), [2, 2, -2, -2])
    first, second = (view.gap(share) for share in (0.33, 0.66))
    x = places[:, 0]

    view.lasso(left, top, first, bottom)
    await_selection(notebook, np.flatnonzero(x < first))
    view.lasso(second, top, right, bottom, holding=["Shift"])
    await_selection(notebook, np.flatnonzero((x < first) | (x > second)))
    view.lasso(left, top, second, bottom, holding=["Control", "Shift"])
    await_selection(notebook, np.flatnonzero(x > second))

    view[".rc-scatter-card .bk-tool-icon-box-select"].click()
    # BokehJS would take a drag that starts with a pause for a long press.
    view.drag([(first, top), (second, bottom)], pause_ms=600)
    await_selection(notebook, np.flatnonzero((x > first) & (x < second)))

    # Of two points that cover each other, the flagged one is on top.
    row, _ = min(KDTree(places).query_pairs(2))[::-1]
    notebook.run(f"review.flag({row})")
    view.wait("layout", f"source.data.marker[{row}] === 'x'")
    page.mouse.click(*places[row])
    await_selection(notebook, [row])
    page.mouse.move(*places[row] + 1)
    expect(page.locator(".bk-tooltip-row-value")).to_contain_text([str(row), "flagged"])
    expect(page.locator(".bk-tooltip-row-value")).to_have_count(3)
    page.keyboard.press("Escape")
    await_selection(notebook, [])


def test_a_lasso_is_thinned_inspected_and_decided_with_the_mouse(notebook, view, lab):
    view.lasso(*np.add(view.frame(), [2, 2, -2, -2]))
    expect(view[".rc-selection b"]).to_have_text("209 selected")
    view.button("only unlike neighbours").click()
    expect(view[".rc-selection b"]).not_to_have_text("209 selected")
    view['select[data-action="only"]'].select_option(index=1)
    expect(view['[data-action="only"]']).to_have_count(0)
    first, second, *rest = notebook.value("bench.selection")
    view[f'.rc-strip [data-action="look"][data-value="{second}"]'].click()
    expect(view[".rc-strip .rc-current span"]).to_contain_text(str(second))
    view[".rc-strip .rc-current .rc-drop"].click()
    await_selection(notebook, [first, *rest])

    view["[name=reason]"].select_option(index=2)
    view["[name=words]"].click()
    view.page.keyboard.type("under a fir")
    view.button("Flag").click()
    flags = dict.fromkeys([first, *rest], "shade; under a fir")
    await_decisions(notebook, "reason", flags)
    view.button("Undo").click()
    await_decisions(notebook, "reason", {})
    view.button("Redo").click()
    await_decisions(notebook, "reason", flags)

    notebook.run(f"bench.selection = {second}")
    expect(view[".rc-strip .rc-current span"]).to_contain_text(str(second))
    view["[name=label]"].select_option(label="Wheat")
    view.button("Relabel").click()
    await_decisions(notebook, "new_label", {second: "Wheat"})
    expect(view[".rc-selection b"]).to_have_text("Nothing selected")
    view['.rc-queue [data-action="go"]'].first.click()
    view.button("Keep").click()
    expect(view[".rc-tally"]).to_contain_text("1 kept")
    expect(view[".rc-gain"]).to_be_visible()
    expect(view[".rc-detail"]).to_contain_text("F1 by class")

    view[".rc-file input"].fill("checked.gpkg")
    view.button("Export").click()
    expect(view[".rc-message"]).to_contain_text("Exported to")
    verdicts = gpd.read_file(lab.folder / "checked.gpkg")["verdict"]
    assert verdicts.value_counts()[["flag", "relabel", "keep"]].tolist() == [len(flags), 1, 1]


def test_keys_go_through_the_queue_and_never_reach_jupyter(notebook, view):
    keyboard = view.page.keyboard
    view[".rc-hints"].click()
    decided = {}
    view.step()
    for key, verdict in ("3", "flag"), ("k", "keep"), ("r", "relabel"):
        decided[row := view.on_show()] = verdict
        keyboard.press(key)
        await_decisions(notebook, "verdict", decided)
    view.decide("u")
    await_selection(notebook, [row])

    for key in "dd", "xabm":
        keyboard.type(key)
    await_selection(notebook, [])
    cells = "[...jupyterapp.shell.currentWidget.model.cells].map((cell) => cell.type)"
    assert view.page.evaluate(cells) == ["code"] * 4
    expect(view["[name=words]"]).to_be_disabled()
    keyboard.press("f")
    expect(view[".rc-refusal"]).to_contain_text("Select some polygons first.")


def test_colours_classes_layouts_and_rounds(notebook, view):
    def await_drawn(count):
        view.wait("layout", f"source.data.x.filter(Number.isFinite).length === {count}")

    for scheme, key in ("suspicion", "suspect"), ("verdict", "flagged"), ("observer", "ann"):
        view[".rc-colour select"].select_option(label=f"by\N{NO-BREAK SPACE}{scheme}")
        expect(view[".rc-key"]).to_contain_text(key)
    view.wait("layout", "new Set(source.data.shade).size === 2")
    view[".rc-legend"].get_by_role("button", name="Wheat").click()
    await_drawn(notebook.value("int((stack.label != 'Wheat').sum())"))
    view.button("show all").click()

    notebook.run("review.flag(range(9))")
    expect(view[".rc-tally"]).to_contain_text("9 flagged")
    view.button("Lay out again").click()
    await_drawn(200)
    view[".rc-perplexity select"].select_option(index=1)
    until(lambda: notebook.value("review.layout().attrs['perplexity']") == 10)
    notebook.run("review.flag(range(9, 12))")
    view.button("Next round").click()
    expect(view[".rc-round"]).to_have_text("Round 2")
    await_drawn(197)
    view[".rc-rounds select"].select_option(index=1)
    await_drawn(209)  # with the crosses of all its flags
    expect(view[".rc-caption"]).to_contain_text("Round 1 as it ended")


def test_chips_spectra_table_and_map(notebook, view):
    notebook.run("bench.selection = [50, 60]")
    picture = view[".rc-large image"]
    view[".rc-hints"].click()
    expect(view[".rc-typical .rc-chip"].first).to_be_visible()
    for menu, option in (0, 1), (0, 2), (1, 30):
        before = picture.get_attribute("href")
        view[".rc-chips-card select"].nth(menu).select_option(index=option)
        expect(picture).not_to_have_attribute("href", before)
    before = picture.get_attribute("href")
    view.page.keyboard.press("+")
    expect(picture).not_to_have_attribute("href", before)
    view.wait("spectra", "source.data.ys.length === 2 + 1")
    view.root.get_by_label("single pixels").check()
    view.wait("spectra", "source.data.ys.length === 9 + 2")

    view.reveal(".rc-map-card")
    assert view[".rc-photo"].first.evaluate("(photo) => photo.naturalWidth") == 80
    view[".rc-photo"].first.click()
    assert view["dialog img"].bounding_box()["height"] > 500
    view.page.keyboard.press("f")
    view.page.keyboard.press("Escape")
    expect(view["dialog"]).to_have_count(0)
    assert notebook.value("[review.revision, bench.selection]") == [0, [50, 60]]
    rows = view.lasso_round(100, "map")
    await_selection(notebook, rows)
    view.wait("layout", f"source.selected.indices.length === {len(rows)}")
    view.wait("backdrop", "source.data.dw[0] === 145")
    view.button("Selection").click()
    view.wait("backdrop", "source.data.dw[0] < 100")
    view.button("Whole scene").click()
    view.wait("backdrop", "source.data.dw[0] === 145")
    view.page.mouse.move(*view.places("map")[100])
    view.page.keyboard.down("Control")
    view.page.mouse.wheel(0, -400)
    view.page.keyboard.up("Control")
    view.wait("backdrop", "source.data.dw[0] < 145")


def test_a_trim_a_merge_and_a_new_name_are_saved_and_undone(notebook, view):
    def tick(*names):
        view.button("merge or rename…").click()
        for name in names:
            view["dialog label"].filter(has_text=name).click()

    keyboard, legend = view.page.keyboard, view[".rc-legend"]
    notebook.run("""proposed = review.propose_trim(stack.polygon)
bench.selection = proposed.pixel_polygon[proposed].values[:1]""")
    [row] = notebook.value("bench.selection")
    dropped = notebook.value(f"int(proposed[proposed.pixel_polygon == {row}].sum())")
    expect(view[".rc-dropped path"]).to_be_visible()
    view.on_show()
    view.button(re.compile(f"^Trim {dropped} of 9 pixels")).click()
    expect(view[".rc-tally"]).to_contain_text("(1 trimmed)")
    assert notebook.value("list(review.trims.dropped.items())") == [[row, dropped]]

    notebook.run("bench.selection = 0")
    tick("Wheat")
    expect(view["dialog input:checked"]).to_be_focused()
    keyboard.type("fku")  # The form has the keys, so these decide nothing.
    view.button("Save").click()
    expect(view["dialog [role=alert]"]).to_contain_text("Type the new name")
    view["[name=into]"].fill("Rye")
    keyboard.press("Enter")
    expect(legend).to_contain_text("Rye")
    expect(view["dialog"]).to_have_count(0)
    tick("Rye", HTML)
    view["dialog [name=reason]"].fill("one stand")
    view.button("Save").click()
    expect(view[".rc-message"]).to_have_text(f"2 classes are now one, called {HTML} + Rye.")
    tick("Corn-mintill")
    view.button("Cancel").click()
    assert notebook.value("review.log[['action', 'reason']].values.tolist()") == [
        ["trim", ""],
        ["merge classes", ""],
        ["merge classes", "one stand"],
    ]

    for part, gone in (legend, "+ Rye"), (legend, "Rye"), (view[".rc-tally"], "trimmed"):
        view.decide("u")
        expect(part).not_to_contain_text(gone)
    assert notebook.value("[len(review.trims), len(review.merged_classes)]") == [0, 0]


def test_a_season_is_drawn_by_date_with_a_strip_of_chips(opened):
    opened.run(SEASON)
    opened.run_cell(1)
    view = opened.bench()
    opened.run("bench.selection = stack.polygon.values[:1]\ncube, stack = pines")
    expect(view[".rc-season image"]).to_have_count(8)
    view.wait("spectra", "source.data.ys.length > 0")
    before = view.read("spectra", "JSON.stringify([...source.data.ys.at(-1)])")
    view[".rc-spectra-card select"].select_option(index=1)
    view.wait("spectra", f"JSON.stringify([...source.data.ys.at(-1)]) !== {before!r}")
    expect(view[".rc-season"]).to_be_in_viewport(ratio=0.99)
    assert opened.errors == []


def test_a_label_that_is_html_stays_text(notebook, view):
    row = view.loneliest()
    notebook.run(f"review.relabel({row}, {HTML!r}, reason={HTML!r})\nbench.selection = {row}")
    for part in "legend", "close-up", "table", "story", "decide", "detail":
        expect(view[f".rc-{part}"]).to_contain_text(HTML)
    view.page.mouse.move(*view.places()[row])
    expect(view.page.locator(".bk-tooltip-row-value").nth(1)).to_have_text(HTML)
    assert view["img:not(.rc-photo), mjx-container"].count() == 0
    assert view.page.evaluate("window.ran") is None


def test_the_main_loop_fits_a_laptop_in_either_theme(notebook, view):
    for theme, ink in ("Dark", "rgb(255, 255, 255)"), ("Light", "rgb(0, 0, 0)"):
        notebook.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        expect(view[".rc-round"]).to_have_css("color", ink)
    notebook.run(LONG_WORDS)
    expect(view[".rc-sentence"]).to_contain_text("No polygon is left")
    expect(view.button("Flag")).to_be_enabled()
    view.reveal()
    for part in "scatter-card", "chips-card", "queue-card", "verdict-card", "decide", "status":
        expect(view[f".rc-{part}"]).to_be_in_viewport(ratio=0.99)
    parts = "legend", "typical", "story", "selection", "verdict", "controls", "header"
    assert [part for part in parts if not view[f".rc-{part}"].evaluate(FITS)] == []


def test_a_progress_bar_shows_and_leaves_no_widget(opened, lab):
    opened.page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 3")
    opened.page.evaluate("void jupyterapp.commands.execute('notebook:run-cell')")
    expect(opened.page.locator(".jp-OutputArea progress")).to_be_attached()
    (lab.folder / "enough").touch()
    expect(opened.page.locator(".jp-OutputArea progress")).to_have_count(0)
    saved = "jupyterapp.shell.currentWidget.model.cells.get(3).toJSON().outputs"
    assert [output["data"] for output in opened.page.evaluate(saved)] == [{"text/plain": ""}]


def test_a_new_workbench_is_scrolled_to_and_can_have_the_whole_window(notebook):
    page = notebook.page
    page.locator(".rc-bench").evaluate("(bench) => bench.classList.add('old')")
    page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 1")
    notebook.command("notebook:run-cell-and-select-next")
    expect(page.locator(".rc-bench:not(.old) .rc-legend button").first).to_be_attached()
    expect(page.locator(".rc-scatter-card")).to_be_in_viewport(ratio=0.99)

    view = notebook.bench()
    view.button("Whole window").click()
    assert view.root.bounding_box() == {"x": 0, "y": 0, **LAPTOP}
    view.wait("layout", "view.frame.bbox.width > 450")
    await_selection(notebook, view.lasso_round(0))
    page.keyboard.press("w")
    expect(view.button("Whole window")).to_be_visible()
    assert view.root.bounding_box()["x"] > 100


def test_running_the_cell_again_leaves_no_thread(notebook):
    notebook.run("bench.panels.verdict._options['repeats'] = 10**6\nreview.flag(0)")
    ours = "[t.name for t in threading.enumerate() if t.name.startswith('refclean')]"
    assert "refclean comparison" in notebook.value(ours)
    notebook.run_cell(1)
    until(lambda: notebook.value(ours) == [], "the threads to end")


def test_two_views_stay_in_step_and_survive_a_reload(notebook, view):
    notebook.run_cell(2)
    notebook.page.keyboard.press("Shift")  # As a user's keys do, this lets go of the first view.
    second = notebook.bench(1)
    rows = second.lasso_round(0)
    view.wait("layout", f"source.selected.indices.length === {len(rows)}")
    assert view.selected_rows() == view.selected_rows("map") == rows
    second.decide("f")
    await_decisions(notebook, "verdict", dict.fromkeys(rows, "flag"))
    assert notebook.value("review.revision") == 1

    notebook.run("bench.selection = [100, 101]")
    notebook.reload()
    view = notebook.bench()
    assert view.selected_rows() == [100, 101]
    assert view.read("layout", "[...source.data.marker].filter((m) => m === 'x').length") == len(
        rows
    )
    view.button("Keep").click()
    expect(view[".rc-tally"]).to_contain_text("2 kept")
