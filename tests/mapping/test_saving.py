import json
import pickle
import zipfile

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import refclean as rc
from refclean.errors import ModelError, OutputError


@pytest.mark.parametrize("kind", ["forest", "adaboost", "xgboost"])
def test_a_saved_model_and_mnf_make_the_same_layers(field, cube, tmp_path, kind):
    mnf = rc.MNF(2).fit(cube)
    model = rc.train(
        rc.extract(mnf.transform(cube), rc.read_reference(field()[1], label="cover")), kind
    )
    loaded = rc.load_model(model.save(tmp_path / "model.npz"))
    features = rc.load_mnf(mnf.save(tmp_path / "mnf")).transform(cube[::-1])
    assert loaded.classes == model.classes
    for layer in ("predict", "confidence", "applicability"):
        np.testing.assert_array_equal(
            getattr(loaded, layer)(features), getattr(model, layer)(mnf.transform(cube))
        )
    with pytest.raises(rc.RefcleanError, match="another fit"):
        loaded.predict(rc.MNF(2).fit_transform(cube[:, :50]))


@pytest.fixture
def saved(stack, tmp_path):
    return rc.train(stack, rc.ForestClassifier(3)).save(tmp_path / "model.npz")


def with_member(path, name, content):
    with zipfile.ZipFile(path) as archive:
        members = {one: archive.read(one) for one in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for one, data in (members | {name: content}).items():
            archive.writestr(one, data)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "damaged"),
        (lambda path: path.write_bytes(pickle.dumps(GaussianNB())), "not a model"),
        (lambda path: with_member(path, "nodes.npy", pickle.dumps(GaussianNB())), "damaged"),
        (
            lambda path: with_member(
                path, "refclean.json", json.dumps({"kind": "model", "version": 99})
            ),
            "Upgrade",
        ),
        (lambda path: path.unlink(), "Cannot read"),
    ],
)
def test_other_files_are_refused(saved, spoil, message):
    spoil(saved)
    with pytest.raises(ModelError, match=message):
        rc.load_model(saved)


def test_kinds_are_not_mixed_up(saved, cube, stack):
    with pytest.raises(ModelError, match="holds a saved model"):
        rc.load_mnf(saved)
    with pytest.raises(OutputError, match="overwrite=True"):
        rc.MNF(2).fit(cube).save(saved)
    with pytest.raises(ModelError, match="only with pickle"):
        rc.train(stack, GaussianNB()).save(saved)
    assert rc.load_model(saved).classes == ["heath", "meadow", "mire"]
