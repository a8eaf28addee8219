import numpy as np

import refclean as rc


def test_the_scene_is_the_published_one(pines):
    cube = pines.scene.cube
    assert cube.shape == (200, 145, 145)
    # The first pixel, and the range, of Indian_pines_corrected.
    assert cube[:3, 0, 0].values.tolist() == [3172, 4142, 4506]
    assert (cube.min().compute(), cube.max().compute()) == (955, 9604)
    np.testing.assert_allclose(cube["wavelength"][[0, 103, -1]], [400.02, 1412.39, 2489.11])
    assert (pines.stack["n_pixels"] == 9).all()


def test_the_key_is_the_difference_between_the_planted_and_the_true_labels(pines):
    planted, key = pines.scene.reference, pines.scene.key
    true = rc.datasets.indian_pines(errors=False).reference
    assert len(key) == round(0.15 * 836)
    assert planted.index[planted["label"] != true["label"]].tolist() == key.index.tolist()
    assert planted["label"][key.index].tolist() == key["label"].tolist()
    assert true["label"].value_counts()[["Soybean-mintill", "Woods", "Wheat"]].tolist() == [
        207,
        124,
        14,
    ]
