"""Class labels and polygon ids, in one form however they were typed."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from refclean.core.findings import note
from refclean.core.limits import check_classes
from refclean.core.types import Indices
from refclean.errors import ReferenceDataError, listing

Label = int | str

# Leading zeros are part of a code such as "007", which therefore stays text.
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,17})([.,]0{1,2}|\.0+)?")
# What Excel and ArcGIS write for a missing value. "NA" may be a class.
_NO_LABEL = ("", "#N/A", "<Null>")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff\u00ad"))


def clean_labels(values: Iterable[object]) -> NDArray[np.object_]:
    """Give each class one form: all ints if every label is a whole number, otherwise all text.

    ``4030``, ``4030.0`` and ``"4030 "`` are one class. An empty label becomes None.

    Raises
    ------
    ReferenceDataError
        If two labels differ only in letter case.
    """
    labels = _in_one_form(values)
    spellings = defaultdict(list)
    for label, count in Counter(labels).items():
        if isinstance(label, str):
            spellings[label.casefold()].append(f"{label!r} ({count})")
    clashes = [" and ".join(group) for group in spellings.values() if len(group) > 1]
    if clashes:
        raise ReferenceDataError(
            f"Some labels differ only in letter case (rows in brackets): {'; '.join(clashes)}. "
            "Spell each class one way, or rename them if they are different classes."
        )
    return labels


def read_labels(column: pd.Series) -> NDArray[np.object_]:
    """Clean a user's label column, and report the rows in which it is empty."""
    labels = clean_labels(column)
    empty = np.flatnonzero(pd.isna(labels))
    if len(empty) == len(labels):
        raise ReferenceDataError(f"The label column {column.name!r} is empty in every row.")
    if len(empty):
        rows = listing(empty + 1)
        note(f"{column.name!r} is empty in data row {rows}, which training leaves out.")
    return labels


def check_are_classes(labels: NDArray[np.object_], name: str, *, many_classes: bool) -> None:
    """Refuse the polygons' labels if they are too many, or seem to be ids or measurements."""
    counts = pd.Series(labels).value_counts()
    kind = "" if many_classes else _mistaken_for_classes(counts)
    if kind:
        raise ReferenceDataError(
            f"{name} seems to hold {kind}, not classes: {counts.sum():,} polygons have "
            f"{len(counts):,} different labels, such as {listing(counts.index[-3:])}. Take the "
            "labels from elsewhere, or pass many_classes=True if each is really a class.",
            option="many_classes",
        )
    check_classes(len(counts))


def _mistaken_for_classes(counts: pd.Series) -> str:
    """Say what labels with these numbers of polygons are, if they are hardly classes."""
    singles = (counts == 1).sum()
    text = counts.index.astype(str).str.replace(",", ".")
    values = pd.to_numeric(text, errors="coerce").to_numpy(np.float64)
    if len(counts) > 15 and np.isfinite(values).all() and (values % 1 != 0).mean() > 0.5:
        # Codes such as 2.1 or 31.811 leave wide gaps. Rounded measurements fill their range.
        gaps = np.diff(np.unique(values))
        filled = (
            len(gaps) > 50 and np.mean(gaps < 1.5 * gaps.min()) > 0.5 and (values % 1 == 0).any()
        )
        if singles > 0.6 * counts.sum() or (filled and singles > 0.05 * len(counts)):
            return "measurements"
    return "ids" if len(counts) > 25 and singles > 0.8 * counts.sum() else ""


def clean_ids(values: Iterable[object], name: str) -> pd.Index:
    """Turn the column ``name`` into polygon ids: all ints or all text, and none empty."""
    ids = _in_one_form(values)
    empty = np.flatnonzero(pd.isna(ids))
    if len(empty):
        raise ReferenceDataError(
            f"The id column {name!r} is empty in data row {listing(empty + 1)}. "
            "Give every row an id."
        )
    is_text = len(ids) > 0 and isinstance(ids[0], str)
    return pd.Index(ids, dtype=object if is_text else np.int64, name="polygon")


def as_label(value: object, classes: Sequence[Label]) -> Label:
    """Return the class that ``value`` names, or ``value`` cleaned if it names a new class."""
    label = clean_label(value)
    if label is None:
        raise ReferenceDataError(f"A label cannot be empty. The classes are {listing(classes)}.")
    by_text = {str(known): known for known in classes}
    if str(label) in by_text:
        return by_text[str(label)]
    for text in by_text:
        if text.casefold() == str(label).casefold():
            raise ReferenceDataError(
                f"The label {label!r} differs from the class {text!r} only in letter case. "
                f"Write {text!r}, or give the new class another name."
            )
    return str(label) if any(isinstance(known, str) for known in classes) else label


def label_codes(labels: Iterable[object], classes: Iterable[object]) -> Indices:
    """Give each label's place among the classes, or -1 if it is empty or not among them."""
    return pd.Index([*classes], dtype=object).get_indexer(pd.Index([*labels], dtype=object))


def one_or_more(labels: object) -> list[object]:
    """List the labels, where a user may give one or several."""
    return [*labels] if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]


def sorted_classes(labels: Iterable[Label | None]) -> list[Label]:
    """List the distinct labels: numbers by value, then text alphabetically."""

    def key(label: Label) -> tuple[bool, int, str]:
        number = clean_label(label)
        if isinstance(number, int):
            return False, number, ""
        return True, 0, str(label).casefold()

    present = (label for label in dict.fromkeys(labels) if not pd.isna(label))
    return sorted((label if isinstance(label, str) else int(label) for label in present), key=key)  # type: ignore[arg-type]


def _in_one_form(values: Iterable[object]) -> NDArray[np.object_]:
    column = values if isinstance(values, pd.Series | np.ndarray) else list(values)
    if getattr(column, "dtype", None) == np.float32:
        # Widened to a Python float, the code 2.1 would become 2.0999999046325684.
        column = np.asarray(column).astype(str).astype(np.float64)
    codes, distinct = pd.factorize(pd.Series(column, dtype=object))
    cleaned = [clean_label(value) for value in distinct]
    if any(isinstance(value, str) for value in cleaned):
        cleaned = [None if value is None else str(value) for value in cleaned]
    # factorize codes a missing value as -1, which picks the None at the end.
    return np.array([*cleaned, None], dtype=object)[codes]


def clean_label(value: object) -> Label | None:
    """Make a label a whole number, text without stray spaces, or None if it is empty."""
    if pd.isna(value):
        return None
    text = " ".join(unicodedata.normalize("NFC", str(value)).translate(_INVISIBLE).split())
    whole = _WHOLE_NUMBER.fullmatch(text)
    return int(whole[1]) if whole else None if text in _NO_LABEL else text
