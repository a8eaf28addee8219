import base64
import io
import re

import pytest
from PIL import Image

from refclean.widgets.pane import Pane
from refclean.widgets.pictures import thumbnail
from refclean.widgets.workbench import _parts_of

HTML = "\"'><blink>$$a$$</blink>"


def test_labels_reasons_and_attributes_stay_text(open_bench, make_field, press):
    columns = {HTML: HTML, "photo": f"{HTML}.jpg"}
    cube, stack = make_field(classes=[f"{HTML}{n}" for n in range(3)], **columns)
    bench = open_bench(stack, cube=cube)
    written = []
    for pane in _parts_of(bench):
        if isinstance(pane, Pane):
            written.append(pane.html)
            pane.observe(lambda change: written.append(change.new), "html")
    bench.scatter.colour.value = ("column", HTML)
    bench.decide.words.value = HTML
    press(bench, "arrowdown", "f", "r")
    bench.selection = range(100, 148, 2)
    bench.wait()
    assert sum("&lt;blink&gt;" in html for html in written) > 10
    assert not [html for html in written if "<blink" in html or "\"'>" in html]


def test_photos_are_found_beside_the_review_and_embedded(open_bench, make_field, tmp_path):
    (tmp_path / "photos").mkdir()
    upright = Image.Exif()
    upright[0x0112] = 6
    Image.new("RGB", (2000, 1000), "red").save(tmp_path / "photos/1.JPG", exif=upright)
    names = ["photos\\1.JPG", "https://example.org/a.jpg", *[None] * 46]
    bench = open_bench(make_field(picture=names)[1])
    bench.selection = [100, 101, 102]
    bench.wait()
    [source] = re.findall(r'src="([^"]*)"', bench.table.table.html)
    embedded = base64.b64decode(source.removeprefix("data:image/jpeg;base64,"))
    assert Image.open(io.BytesIO(embedded)).size == (210, 420)
    assert "a.jpg <small>(cannot be opened)" in bench.table.table.html


@pytest.mark.parametrize("name", ["absent.png", "text.png", "nul\0.png"])
def test_what_is_no_photo_gives_no_thumbnail(tmp_path, name):
    (tmp_path / "text.png").write_text("words", encoding="utf-8")
    assert thumbnail(name, [tmp_path]) is None


def test_a_path_shaped_like_a_network_share_is_not_opened(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "a.png")
    assert thumbnail(str(tmp_path / "a.png"), [tmp_path])
    assert thumbnail("//" + (tmp_path / "a.png").as_posix().lstrip("/"), [tmp_path]) is None
