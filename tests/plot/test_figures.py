from xml.etree import ElementTree

import holoviews as hv
import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from bokeh.models import Legend
from nbclient import NotebookClient
from PIL import Image

import refclean as rc
from refclean.stacks.spectra import polygon_spectra

NASTY = "$$a$$ {b} </script><b>"


@pytest.fixture(scope="module")
def cube(field):
    return field()[0].assign_coords(wavelength=("band", [650.0, 550, 450]))


@pytest.fixture(scope="module")
def features(cube):
    return rc.MNF(2).fit_transform(cube)


@pytest.fixture(scope="module")
def review(field, features):
    layer = field()[1].replace({"cover": {"mire": NASTY}})
    review = rc.Review(rc.extract(features, rc.read_reference(layer, label="cover")), None)
    review.flag([0, 4], reason="shade")
    review.flag(6)
    return review


@pytest.fixture(scope="module")
def result(review):
    return review.compare(rc.ForestClassifier(5), repeats=3)


def elements(figure, kind):
    return figure.traverse(lambda element: element, [lambda element: type(element) is kind])


def legend_of(figure):
    (legend,) = hv.render(figure).select({"type": Legend})
    return {
        item.label.value.replace("\u200b", ""): item.renderers[0].glyph.fill_color
        for item in legend.items
    }


def test_a_class_has_one_colour_in_every_figure(review, features):
    on_map = legend_of(rc.plot.class_map(rc.train(review.cleaned).predict(features)))
    on_layout = legend_of(rc.plot.layout(rc.embed(review.stack, exclude="heath")))
    assert list(on_layout) == [NASTY, "meadow"]
    assert on_layout.items() < on_map.items()


def test_a_layout_without_a_legend_keeps_the_colours_of_its_classes(review):
    layout = rc.embed(review.stack)
    dots = hv.render(rc.plot.layout(layout, legend=False)).renderers[0]
    colours = dots.data_source.data[dots.glyph.fill_color.field]
    assert list(colours) == [review.colours[label] for label in layout["label"].values]


def test_layouts_show_every_point(review):
    sweep = rc.perplexity_sweep(review.stack, [3, 8])
    drawn = [points for points in elements(rc.plot.sweep(sweep), hv.Points) if points.vdims]
    assert sum(map(len, drawn)) == 72
    pixels = rc.embed_pixels(review.stack, max_pixels=100)
    assert sum(map(len, elements(rc.plot.layout(pixels), hv.Points))) == 100
    assert (
        len(
            elements(rc.plot.layout(sweep[0].assign_attrs(perplexity=3), mark=[1, 2]), hv.Points)[
                -1
            ]
        )
        == 2
    )


def test_spectra_come_from_the_cube_in_order_of_wavelength(field, review, cube):
    direct = rc.extract(cube, rc.read_reference(field()[1], label="cover"))
    means = direct["pixels"].groupby("pixel_polygon").mean().values
    np.testing.assert_allclose(polygon_spectra(review.stack, cube), means, atol=1e-5)
    rest, *by_reason = elements(rc.plot.spectra_by_reason(review, cube=cube), hv.Curve)[:3]
    assert rest["band"].tolist() == [450, 550, 650]
    np.testing.assert_allclose([c["value"] for c in by_reason], means[[6, 0], ::-1], atol=1e-5)
    heath = np.flatnonzero(np.arange(36) % 6 < 2)
    before, after = elements(rc.plot.spectra(review, cube=cube), hv.Curve)[2:4]
    np.testing.assert_allclose(before["value"], means[heath].mean(axis=0)[::-1], atol=1e-5)
    np.testing.assert_allclose(after["value"], rest["value"])


def test_bands_without_wavelengths_are_named_and_unlike_units_are_levelled(make_stack):
    names = [f"{letter}_height" for letter in "abcdefghijklmnopqrstuvwxyz"]
    stack = make_stack(["a", "b"] * 6, bands=26).assign_coords(band=names)
    stack["pixels"].loc[{"band": "c_height"}] *= 1000
    for figure in (rc.plot.spectra(stack), *rc.plot.spectra(rc.Review(stack, None))):
        drawn = hv.render(figure, "bokeh")
        assert list(drawn.xaxis.major_label_overrides.values()) == names
        assert drawn.yaxis.axis_label == "standard deviations"
        for curve in elements(figure, hv.Curve):
            assert curve["called"].tolist() == names
            assert np.abs(curve["value"]).max() < 2


def test_figures_of_a_comparison_hold_its_numbers(review, result):
    (cells,) = elements(rc.plot.confusion(result), hv.HeatMap)
    np.testing.assert_allclose(cells["percent"].reshape(3, 3).sum(axis=1), 100)
    assert elements(rc.plot.gains(result), hv.Scatter)[0]["gain"][0] == 100 * result.gain().mean
    assert elements(rc.plot.history(review.history()), hv.Segments)[0]["high"] == pytest.approx(
        100 * result.gain().high
    )
    boxes = elements(rc.plot.comparison(result), hv.BoxWhisker)
    assert np.mean([box["kappa"] for box in boxes]) == pytest.approx(result.scores["kappa"].mean())


def test_saved_figures_are_self_contained_and_keep_text_as_text(review, result, tmp_path):
    for figure in (rc.plot.f1(result), rc.plot.separability(review), rc.plot.spectra(review)):
        page = rc.plot.save(figure, tmp_path / "figure.html").read_text(encoding="utf-8")
        assert page.count("</script>") == 3
        assert "{b}" in page
        assert "$$" not in page
    assert "srcdoc" in figure._repr_mimebundle_()[0]["text/html"]


def test_before_and_after_zoom_together(review, features):
    before, after = (rc.train(s).predict(features) for s in (review.stack, review.cleaned))
    panels = [child[0] for child in hv.render(rc.plot.before_after(before, after)).children][:3]
    assert len({(panel.x_range.id, panel.y_range.id) for panel in panels}) == 1
    dots = elements(rc.plot.areas(before, after), hv.Points)
    assert [one["hectares"].sum() for one in dots] == pytest.approx([1.44, 1.44])


def test_figures_for_a_paper_hold_the_colours_and_the_text(review, result, features, tmp_path):
    figure = rc.plot.class_map(rc.train(review.cleaned).predict(features))
    for _ in range(2):
        picture = np.asarray(Image.open(rc.plot.save(figure, tmp_path / "map.png", dpi=50)))
    for colour in legend_of(figure).values():
        assert (picture[..., :3] == list(bytes.fromhex(colour[1:]))).all(axis=2).mean() > 0.1

    drawn = rc.plot.confusion, rc.plot.comparison, rc.plot.gains, rc.plot.f1
    sheet = rc.plot.in_columns([*(draw(result) for draw in drawn), rc.plot.spectra(review.stack)])
    for _ in range(2):
        svg = ElementTree.parse(rc.plot.save(sheet, tmp_path / "sheet.svg"))
    texts = [node.text.replace("\u200b", "") for node in svg.iterfind(".//{*}text")]
    assert texts.count(NASTY) == 4
    assert {"over random", "own (paper's protocol)", "100"} <= set(texts)


def test_every_class_keeps_its_row_on_paper(result, tmp_path):
    svg = ElementTree.parse(rc.plot.save(rc.plot.f1(result), tmp_path / "f1.svg"))
    texts = sorted(svg.iterfind(".//{*}text"), key=lambda node: float(node.get("y", 0)))
    shown = [node.text.replace("\u200b", "") for node in texts]
    classes = result.by_class().index.tolist()
    assert [text for text in shown if text in classes] == classes


def test_saving_leaves_pyplot_and_the_figure_as_they_were(tmp_path):
    figure = hv.Histogram(np.histogram([1, 2, 2])).opts(title="mine", backend="bokeh")
    settings = dict(plt.rcParams)
    with plt.ion():
        assert ">mine<" in rc.plot.save(figure, tmp_path / "own.svg").read_text("utf-8")
        assert plt.isinteractive()
    assert (plt.get_fignums(), hv.Store.current_backend) == ([], "bokeh")
    assert dict(plt.rcParams) | {"backend": ""} == settings | {"backend": ""}
    assert figure.opts.get(backend="matplotlib", defaults=False).kwargs == {}


def test_a_history_names_the_polygons_that_were_scored(make_stack):
    review = rc.Review(make_stack(["a", "b"] * 6), None)
    review.compare(rc.ForestClassifier(3), repeats=2, validation=make_stack(["a", "b"], seed=1))
    drawn = hv.render(rc.plot.history(review.history())[0], backend="bokeh")
    assert drawn.title.text == "forest: independent stack"


@pytest.mark.slow
@pytest.mark.parametrize("extension", [False, True])
def test_a_notebook_that_loads_holoviews_extension_keeps_its_display(extension, tmp_path):
    loading = "import holoviews as hv" + "\nhv.extension('bokeh')" * extension
    cells = [loading, "import refclean as rc\nrc.plot.in_columns([hv.Curve([1, 2])])"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert ("srcdoc" in notebook.cells[1].outputs[-1].data["text/html"]) != extension
