"""The report's choice of figures, which depends on what the review has to show."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

import refclean as rc
from refclean.comparison.result import Comparison
from refclean.errors import StackError
from refclean.plot.classes import mean_profiles
from refclean.review.review import Review
from refclean.stacks.spectra import band_axes
from refclean.study.report.subject import Subject

#: Beyond these, a panel for each makes a page that nobody reads.
_MOST_CLASSES, _MOST_CHANGED, _MOST_VARIABLES = 24, 3, 4
_ARM_TITLES = {"original": "As delivered", "cleaned": "After cleaning"}


def layouts(review: Review, suspects: pd.DataFrame) -> list[Any]:
    """Each round's layout with its flags and relabels ringed, or else with the suspects."""
    changes = pd.concat([review.decisions.query("verdict != 'keep'"), review.trims])
    drawn = []
    for round in sorted({*review.layout_rounds, review.round}):
        layout = review.layout(round=round)
        ids = layout.indexes["polygon"]
        marked, name = ids.intersection(changes.index[changes["round"] == round]), "changed"
        if round == review.round and marked.empty:
            marked, name = ids.intersection(suspects.index[suspects["score"] >= 0.5]), "suspect"
        title = f"Round {round}, perplexity {layout.attrs['perplexity']:.4g}: {len(ids):,} polygons"
        title += f", {len(marked):,} {name}" if len(marked) else ""
        drawn.append(rc.plot.layout(layout, mark=marked, title=title, size=490, legend=False))
    return drawn


def gains(result: Comparison) -> list[Any]:
    """The gains and the F1 by class of the first model."""
    drawn = [rc.plot.gains(result)] if result.repeats > 1 else []
    scored = result.scores["kappa"].notnull().any("repeat").all()
    return [*drawn, rc.plot.f1(result)] if scored else []


def history(review: Review, result: Comparison) -> Any:
    """The rounds that were compared as ``result`` was. Another split would pass for a trend."""
    table = review.history(like=result)
    table = table[table.index.get_level_values("model").duplicated(keep=False)]
    return rc.plot.history(table) if len(table) else None


def confusions(result: Comparison, arms: Sequence[str]) -> dict[str, list[Any]]:
    """The matrices of each model, for those arms that could be scored."""
    drawn: dict[str, list[Any]] = {}
    for model in result.models:
        for arm in arms:
            with suppress(StackError):
                title = _ARM_TITLES[arm] if len(arms) > 1 else "Percent of each class"
                matrix = rc.plot.confusion(result, arm, model=model, title=title)
                drawn.setdefault(model, []).append(matrix)
    return drawn


def spectra(subject: Subject) -> dict[str, Any]:
    """Figures by their caption."""
    review, cleaning, delivered = subject.review, subject.comparison.cleaning, subject.means
    cleaned = review.cleaned
    left = mean_profiles(cleaned, subject.scans or None) if len(review.trims) else delivered
    axes = band_axes(delivered)
    variables = list(axes)[:_MOST_VARIABLES] if len(axes) > 1 else [None]
    means = [rc.plot.spectra(cleaned, cube=left, variable=name) for name in variables]
    drawn = {"The mean of each class": rc.plot.in_columns(means)}
    if len(review.classes) > _MOST_CLASSES or not cleaning.changes:
        return drawn
    changed = cleaning.cleaned != cleaning.delivered
    sizes = cleaning.class_sizes(cleaning.delivered) + cleaning.class_sizes(cleaning.cleaned)
    moved = sum(cleaning.class_sizes(c[changed]) for c in (cleaning.delivered, cleaning.cleaned))
    shares = (
        pd.Series(moved, pd.Index(cleaning.classes, dtype=object))[sizes > 0] / sizes[sizes > 0]
    )
    labels = [label for label in review.classes if label in shares.index]
    panels = dict(zip(labels, rc.plot.spectra(review, cube=delivered), strict=True))
    most = [panels[label] for label in shares[shares > 0].nlargest(_MOST_CHANGED).index]
    drawn["The classes that changed most, before and after cleaning"] = rc.plot.in_columns(most)
    flags = review.decisions.query("verdict == 'flag'")
    if 1 < flags["reason"].nunique() <= 8:
        drawn["Flagged polygons by reason"] = rc.plot.spectra_by_reason(review, cube=delivered)
    return drawn
