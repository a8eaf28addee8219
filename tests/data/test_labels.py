import numpy as np
import pytest

from refclean.data.labels import as_label, clean_labels, sorted_classes
from refclean.errors import ReferenceDataError


@pytest.mark.parametrize(
    ("typed", "cleaned"),
    [
        ([4030, 4030.0, "4030 ", "4030.0", np.int16(0)], [4030, 4030, 4030, 4030, 0]),
        ([4030, 4030.0, "4030 ", "background"], ["4030", "4030", "4030", "background"]),
        (["pre\u0301s", "prés\xa0", "wet  heath"], ["prés", "prés", "wet heath"]),
        (["01", "1", 1.5], ["01", "1", "1.5"]),
        ([1, None, np.nan, " "], [1, None, None, None]),
    ],
)
def test_each_class_has_one_form(typed, cleaned):
    assert [(label, type(label)) for label in clean_labels(typed)] == [
        (label, type(label)) for label in cleaned
    ]


def test_letter_case_never_makes_two_classes_in_silence():
    with pytest.raises(ReferenceDataError, match=r"'Heath' \(2\) and 'heath' \(1\)"):
        clean_labels(["Heath", "heath", "Heath"])
    with pytest.raises(ReferenceDataError, match="Write 'Heath'"):
        as_label("heath", ["Heath"])


def test_a_typed_label_finds_its_class():
    assert as_label("4030.0", [4030]) == 4030
    assert as_label(4030.0, ["4030", "background"]) == "4030"
    assert as_label(7, ["background"]) == "7"
    assert as_label(" bog ", [4030]) == "bog"


def test_classes_sort_as_people_expect():
    assert sorted_classes(["b", "10", None, "C", "9", "b"]) == ["9", "10", "b", "C"]
