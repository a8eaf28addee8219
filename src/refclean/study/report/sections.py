"""The sections after the summary. Each gives the names for its template, or None to stay out."""

import platform
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import refclean as rc
from refclean.comparison.arms import ARMS, VALIDATION_TITLES
from refclean.errors import listing
from refclean.plot.maps import CHANGE_COLOURS
from refclean.study import description
from refclean.study.report import figures
from refclean.study.report.chips import Chips
from refclean.study.report.maps import MOST_SCANS
from refclean.study.report.subject import Subject

Names = dict[str, Any]

MOST_SUSPECTS, MOST_CLOSE_UPS = 20, 12
_LARGEST_SHIFTS = 3
_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "openTSNE", "xarray", "dask", "rasterio")


def _maps(subject: Subject) -> Names | None:
    maps, shifts = subject.maps, []
    if not maps.versions:
        return None
    if (changes := maps.changes) is not None:
        moved = changes.where(~np.eye(len(changes), dtype=bool), 0).stack()
        shifts = list(moved[moved > 0].nlargest(_LARGEST_SHIFTS).items())
    pictures = {scan: maps.pictures(scan) for scan in maps.scans[:MOST_SCANS]}
    return {"maps": maps, "pictures": pictures, "shifts": shifts, "differs": CHANGE_COLOURS[1]}


def _accuracy(subject: Subject) -> Names:
    result = subject.comparison
    sizes = result.cleaning.class_sizes(result.cleaning.cleaned)
    table = subject.quality.by_class
    trains = pd.Series(sizes, pd.Index(result.cleaning.classes, dtype=object))
    table = table.assign(polygons=trains.reindex(table.index, fill_value=0))
    return {
        "by_class": table[(table["polygons"] > 0) | table["f1"].notna()],
        "confusions": figures.confusions(result, ARMS[:2] if subject.is_changed else ARMS[1:2]),
    }


def _comparison(subject: Subject) -> Names | None:
    result = subject.comparison
    if not subject.is_changed:
        return None
    kappa = result.scores["kappa"].mean("repeat")
    rows = [
        {
            "model": model,
            "validation": name,
            "kappa": kappa.sel(model=model, validation=name).to_series()[list(ARMS)],
            "gains": [result.gain(arm, name, model=model) for arm in ("random", "original")],
        }
        for model in result.models
        for name in sorted(result.validations, key=lambda name: name != result.headline)
    ]
    history = figures.history(subject.review, result)
    return {
        "rows": rows,
        "titles": VALIDATION_TITLES,
        "gains": figures.gains(result),
        "history": history,
    }


def _left(subject: Subject) -> Names:
    review, first = subject.review, subject.to_check.head(MOST_SUSPECTS)
    # The list skips no row, and ends with the last that something speaks against.
    telling = (first["pattern"] != "none") | first.index.isin(review.disputes.index)
    first = first[telling[::-1].cummax()[::-1]]
    spot, revisits, disputes = review.spot_check(0), review.revisits, review.disputes
    named = first.index.append([revisits.index, disputes.index, spot.disagreements.index])
    return {
        "first": first,
        "spot": spot,
        "revisits": revisits,
        "disputes": disputes,
        "chips": subject.chips.of(named),
    }


def _data(subject: Subject) -> Names:
    stack, scans, polygons = subject.review.stack, subject.scans, subject.polygons
    facts = description.describe_imagery(scans) if scans else {}
    facts["Features"] = description.describe_bands(stack)
    facts["Labels"] = f"the column {stack.attrs['label_column']}"
    facts["Ids"] = "row numbers from 0"
    if stack.attrs["ids_given"]:
        facts["Ids"] = f"the column {stack.attrs['id_column']}"
    findings = description.findings(polygons, stack)
    if scans:
        bands = scans[0].indexes["band"]
        if 0 < len(unused := bands.difference(stack.indexes["band"], sort=False)) < len(bands):
            findings.append(f"Bands of the imagery that are not features: {listing(unused)}.")
    classes = description.class_table(polygons, stack)
    return {"facts": facts, "classes": classes, "findings": findings}


def _layouts(subject: Subject) -> Names:
    sweep = None if subject.sweep is None else rc.plot.sweep(subject.sweep)
    return {"layouts": figures.layouts(subject.review, subject.suspects), "sweep": sweep}


def _spectra(subject: Subject) -> Names:
    return {"spectra": figures.spectra(subject), "is_series": subject.is_series}


def _close_ups(subject: Subject) -> Names | None:
    """One chip says little of a season, and a table has none. Their changes get a profile."""
    if subject.scans and not subject.is_series:
        return None
    review, cleaning = subject.review, subject.comparison.cleaning
    changes = review.decisions.loc[cleaning.ids[cleaning.flagged | cleaning.relabelled]]
    if changes.empty:
        return None
    # Every kind of change gets its turn before any gets a second.
    turn = changes.groupby([changes["label"].map(str), changes["new_label"].map(str)]).cumcount()
    shown = changes.iloc[np.argsort(turn.to_numpy(), kind="stable")[:MOST_CLOSE_UPS]]
    shows, strips = subject.chips.through_the_season(shown.index)
    panels = rc.plot.profiles(review, shown.index, cube=subject.means)
    profiles = dict(zip(shown.index, panels, strict=True))
    drawn = {"profiles": profiles, "strips": strips, "shows": shows}
    return {"shown": shown, "count": len(changes), **drawn}


def _record(subject: Subject) -> Names:
    result = subject.comparison
    used = {"models": ", ".join(result.models), "repeats": result.repeats} | asdict(result.protocol)
    settings: Names = {"layout.seed": 0, "suspects.seed": subject.seed}
    settings |= {f"comparison.{key}": value for key, value in used.items() if value is not None}
    versions = {"refclean": rc.__version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in _LIBRARIES}
    if "xgboost" in result.models:
        import xgboost

        versions["xgboost"] = xgboost.__version__
    return {"settings": settings | dict(subject.settings), "versions": versions}


def _decisions(subject: Subject) -> Names:
    decisions, trims = subject.review.decisions, subject.review.trims
    is_trim = decisions.index.isin(trims.index) & (decisions["verdict"] == "keep")
    table = decisions.assign(verdict=decisions["verdict"].mask(is_trim, "trim"))
    table = table.join(trims[["pixels", "dropped"]])
    table = table.iloc[np.lexsort([table[name].map(str) for name in ("new_label", "label")])]
    groups = {v: table[table["verdict"] == v] for v in ("relabel", "flag", "trim", "keep")}
    chips = subject.chips.of(pd.concat(groups.values()).index.drop(trims.index))
    if len(trims):
        chips |= Chips(subject.review.cleaned, subject.scans).of(trims.index)
    reasons = table["reason"][table["verdict"] != "keep"].replace("", "none given")
    return {"groups": groups, "reasons": reasons.value_counts(), "chips": chips}


class Section(NamedTuple):
    """``name`` is that of its template and of its anchor, and ``link`` stands in the menu."""

    name: str
    link: str
    heading: str
    names: Callable[[Subject], Names | None]


#: The list of decisions comes last, since on paper it can run to many pages.
SECTIONS = (
    Section("maps", "Map", "The map and its areas", _maps),
    Section("accuracy", "Accuracy", "Accuracy, class by class", _accuracy),
    Section("comparison", "Did it help?", "Did the cleaning help?", _comparison),
    Section("left", "What is left", "What is left", _left),
    Section("data", "Data", "The data", _data),
    Section("layouts", "Layouts", "Which polygons look alike", _layouts),
    Section("spectra", "Profiles", "What each class looks like to the sensor", _spectra),
    Section("close_ups", "Close-ups", "Some changes in close-up", _close_ups),
    Section("record", "Settings", "Repeating this study", _record),
    Section("decisions", "Decisions", "Every decision", _decisions),
)
