import pytest

from refclean.errors import OutputError
from refclean.study.results import ResultsFolder


def publish(folder, files, *, owner="study.yml", inputs=(), overwrite=False):
    with ResultsFolder(folder, owner, inputs, overwrite).drafts() as drafts:
        for name, text in files.items():
            (drafts / name).write_text(text)


def contents(folder):
    return {f.name: f.read_text() for f in folder.iterdir() if f.suffix != ".results"}


def test_a_rerun_replaces_its_own_results_and_keeps_the_rest(tmp_path):
    publish(tmp_path, {"a": "1", "b": "1"})
    publish(tmp_path, {"a": "2"})
    publish(tmp_path, {"b": "3"})
    assert contents(tmp_path) == {"a": "2", "b": "3"}


def test_an_edited_result_or_another_studys_is_kept(tmp_path):
    publish(tmp_path, {"a": "1", "b": "1"})
    with pytest.raises(OutputError, match="'a', which this study did not write"):
        publish(tmp_path, {"a": "2"}, owner="other.yml")
    (tmp_path / "b").write_text("edited")
    with pytest.raises(OutputError, match="holds 'b', "):
        publish(tmp_path, {"a": "2", "b": "2"})
    assert contents(tmp_path) == {"a": "1", "b": "edited"}
    publish(tmp_path, {"b": "2"}, overwrite=True)
    assert contents(tmp_path) == {"a": "1", "b": "2"}


def test_an_input_is_never_replaced(tmp_path):
    publish(tmp_path, {"a": "1"})
    with pytest.raises(OutputError, match="is an input"):
        publish(tmp_path, {"a": "2"}, inputs=[tmp_path / "a"], overwrite=True)
    assert contents(tmp_path) == {"a": "1"}


def test_a_stopped_run_leaves_things_as_they_were(tmp_path):
    publish(tmp_path / "old", {"a": "1"})
    for name in ("old", "new"):
        results = ResultsFolder(tmp_path / name, "study.yml", [], False)
        with pytest.raises(KeyboardInterrupt), results.drafts() as drafts:
            (drafts / "a").write_text("2")
            raise KeyboardInterrupt
    assert contents(tmp_path / "old") == {"a": "1"}
    assert not (tmp_path / "new").exists()


def test_a_run_can_be_repeated_after_a_result_was_held_open(tmp_path, monkeypatch):
    publish(tmp_path, {"a": "1", "b": "1"})
    replace = type(tmp_path).replace

    def as_on_windows(source, target):
        if target == tmp_path / "b":
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(OutputError, match="b: Access is denied"):
        patch.setattr(type(tmp_path), "replace", as_on_windows)
        publish(tmp_path, {"a": "2", "b": "2"})
    publish(tmp_path, {"a": "3", "b": "3"})
    assert contents(tmp_path) == {"a": "3", "b": "3"}
