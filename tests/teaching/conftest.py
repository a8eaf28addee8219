from types import SimpleNamespace

import pytest

import refclean as rc

SEED = 918_273_645_546


@pytest.fixture(scope="session")
def course(field, tmp_path_factory):
    """A workshop on the teacher's own data, whose ids, order and columns all tell the class."""
    cube, layer = field()
    layer = layer.sort_values("cover").assign(plot=lambda t: t.cover + t["plot"], notes=layer.cover)
    reference = rc.read_reference(layer, label="cover", id="plot")
    folder = tmp_path_factory.mktemp("course")
    rc.write_workshop(folder, cube=cube, reference=reference, share=0.25, seed=SEED)
    parts = {part: folder / part for part in ("learners", "teacher")}
    return SimpleNamespace(**parts, cube=cube, reference=reference, seed=SEED)


@pytest.fixture(scope="session")
def exam(make_stack):
    """Sixty polygons in clear classes, of which 12 have wrong labels, for two causes."""
    stack = make_stack(["heath", "=mire", "<b>meadow"] * 20, apart=9, pixels=3)
    stack, key = rc.datasets.plant_errors(stack, share=0.2, seed=1)
    key["cause"] = ["shade"] * 4 + ["wrong label"] * 8
    sound = stack.indexes["polygon"].difference(key.index)
    return SimpleNamespace(stack=stack, key=key, faulty=key.index, sound=sound)
