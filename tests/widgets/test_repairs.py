import html
import re

import geopandas as gpd
import numpy as np
import pytest
import shapely

import refclean as rc
from refclean.stacks.stack import user_table, with_labels

ACROSS = 109


@pytest.fixture
def straddled(field, open_bench):
    """Plot 109 reaches two rows of pixels into the next stripe."""
    cube, stack = field
    layer = user_table(stack)
    layer.loc[ACROSS, "geometry"] = shapely.box(500_014, 5_799_972, 500_020, 5_799_986)
    reference = rc.read_reference(
        gpd.GeoDataFrame(layer.reset_index(drop=True)), label="cover", id="plot"
    )
    return open_bench(rc.extract(cube, reference), cube=cube)


def look_at(bench, *ids):
    bench.selection = ids
    assert bench.wait(100)
    return bench.panels.chips.close_up.html


def test_a_proposed_trim_is_drawn_where_it_lies_and_accepted(straddled, decide):
    assert "rc-trim" not in look_at(straddled, 110)
    assert "Another polygon" in decide(straddled, "trim", row="9")
    chip = look_at(straddled, ACROSS, 110)
    assert "Trim 6 of 21 pixels" in chip
    outline, _, dropped = (
        shapely.Polygon(np.reshape(re.findall(r"[\d.]+", path), (-1, 2)).astype(float))
        for path in re.findall(r' d="(.*?)"', chip)[:3]
    )
    left, _, right, bottom = outline.bounds
    assert dropped.equals(shapely.box(left, bottom - 2, right, bottom))
    assert decide(straddled, "trim", row="9", words="edge") == ""
    assert straddled.review.trims[["dropped", "reason"]].values.tolist() == [[6, "edge"]]
    assert straddled.panels.state.selection.tolist() == [10]
    assert "6 of 21 pixels trimmed" in look_at(straddled, ACROSS)
    assert "Trimmed: edge" in straddled.panels.selected.story.html
    decide(straddled, "undo")
    assert "Trim 6 of 21 pixels" in look_at(straddled, ACROSS)


def test_an_overlap_is_said_once_and_merged_with_one_press(make_stack, open_bench, decide, click):
    stack = make_stack(np.repeat(["bog", "heath", "wood"], [80, 20, 20]), apart=8, pixels=2)
    bench = open_bench(with_labels(stack, dict.fromkeys(range(40), '<b>"fen"')))
    notices, state = bench.panels.queue.notices, bench.panels.state
    assert notices.html.count("overlap:") == 1
    assert "<b>" not in notices.html
    state.hide({state.classes.index("wood")})
    fields = re.findall('data-field-(.*?)="(.*?)"', notices.html)
    assert decide(bench, "merge", **{name: html.unescape(text) for name, text in fields}) == ""
    assert bench.wait(100)
    assert (state.classes, notices.html) == (['bog + <b>"fen"', "heath", "wood"], "")
    assert state.tally.checked == 0
    decide(bench, "undo")
    assert bench.wait(100)
    assert bench.panels.runner.status == ("Undo: a change of legend.", False)
    click(notices, "apart")
    assert notices.html == ""
    assert "Tick" in decide(bench, "merge", into="moor")
    assert "Type the new name" in decide(bench, "merge", class0="bog", into=" bog ")
    # To take the name of another class is to join it.
    assert decide(bench, "merge", class0="bog", into="heath") == ""
    assert bench.wait(100)
    assert [state.classes[code] for code in state.hidden] == ["wood"]
    assert bench.panels.runner.status == ("2 classes are now one, called heath.", False)
