import holoviews as hv
import pandas as pd
import pytest

import refclean as rc
from refclean.errors import ReviewFileError


def test_the_board_rewards_care_changes_no_file_and_survives_bad_ones(
    exam, make_stack, tmp_path, caplog
):
    for file, name, flagged in [
        ("all", "Greedy", [*exam.faulty, *exam.sound]),
        ("a", "Ada", exam.faulty[:5]),
        ("room 2/a", "Ada", [*exam.faulty[:6], exam.sound[0]]),
        ("b", "$$Bo$$", exam.faulty[:1]),
        ("idle", "Cy", []),
    ]:
        rc.Review(exam.stack, tmp_path / f"{file}.refclean", reviewer=name).flag(flagged)
    rc.Review(make_stack(["x", "y"] * 5), tmp_path / "other.refclean").flag(0)
    (tmp_path / "torn.refclean").write_text("not a review")
    (tmp_path / "empty.refclean").touch()
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}

    board = rc.leaderboard(exam.stack, tmp_path, exam.key, repeats=1)

    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
    assert board.drop("automatic ranking")[["place", "points"]].T.to_dict("list") == {
        "Ada (a.refclean)": [1, 5],
        "Ada (room 2/a.refclean)": [1, 5],
        "$$Bo$$": [3, 1],
        "idle": [4, 0],
        "Greedy": [5, 12 - 48],
    }
    assert board["points"].is_monotonic_decreasing
    assert pd.isna(board.loc["automatic ranking", "place"])
    assert all(f"{name}.refclean" in caplog.text for name in ("other", "torn", "empty"))

    names = list(hv.render(rc.plot.leaderboard(board)).yaxis[0].major_label_overrides.values())
    assert names[-1] == "5. Greedy"
    assert not any("$$" in name for name in names)


def test_an_empty_folder_is_explained(exam, tmp_path):
    with pytest.raises(ReviewFileError, match="no review"):
        rc.leaderboard(exam.stack, tmp_path, exam.key)
