"""`write_report`: a review as one HTML file that needs no network."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path

import geopandas as gpd
import jinja2
import numpy as np
import pandas as pd
import xarray as xr

from refclean.comparison.result import Comparison
from refclean.core.display import counted
from refclean.core.output import replacing
from refclean.core.types import FilePath
from refclean.errors import OptionError, OutputError
from refclean.mapping.layers import legend_of
from refclean.plot.page import page, panels_html
from refclean.rasters.cube import source_files
from refclean.review.review import Review
from refclean.stacks.scans import Cubes, as_scans
from refclean.study.report import wording
from refclean.study.report.advice import next_steps
from refclean.study.report.maps import ByScan, Maps
from refclean.study.report.sections import SECTIONS
from refclean.study.report.subject import Subject
from refclean.study.report.summary import answers
from refclean.validation.estimation import AreaEstimate, estimate_areas


def write_report(
    review: Review,
    path: str | PathLike[str],
    *,
    cube: Cubes | None = None,
    comparison: Comparison | None = None,
    suspects: pd.DataFrame | None = None,
    sweep: xr.DataArray | None = None,
    map: ByScan | None = None,
    original_map: ByScan | None = None,
    sample: gpd.GeoDataFrame | FilePath | AreaEstimate | None = None,
    title: str | None = None,
    notes: Sequence[str] = (),
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Path:
    """Write a review as one self-contained page, which opens offline.

    It opens with how good the map is, what was changed, whether that helped, what is left and
    what to do next. The evidence follows. Files appear by name, without their folders.

    Parameters
    ----------
    review, path
        An earlier report at ``path`` is replaced, and another file only with ``overwrite``.
    cube
        The imagery, for a chip of each decision and for the spectra.
    comparison, suspects
        From `Review.compare` and `Review.suspects`. By default they are made here, with ``seed``.
    sweep
        From `perplexity_sweep`.
    map, original_map
        Maps from the cleaned and from the delivered reference, or dicts of them by scan. One
        that was trained on anything else is shown as that, and the summary claims nothing of it.
    sample
        Labelled points from `sample_map`, their file, or what `estimate_areas` made of them. They
        give the accuracy of ``map``, and its classes' true areas.
    title, notes, settings
        The heading, remarks to put under it, and any further settings to put on record.
    """
    if Path(path).suffix.lower() != ".html":
        raise OutputError(f"Cannot write a report as {path}. Give a name that ends in .html.")
    scans = as_scans(cube) if cube is not None and "geometry" in review.stack else []
    inputs = list(dict.fromkeys(p for part in (review.stack, *scans) for p in source_files(part)))
    inputs += [review.path] if review.path else []
    _check_are_current(review, comparison=comparison, suspects=suspects, sweep=sweep)
    target = Path(path).expanduser()
    with replacing(target, "report", inputs=inputs, overwrite=overwrite) as draft:
        maps = Maps(review, original_map, map)
        subject = Subject(
            review=review,
            scans=scans,
            maps=maps,
            estimate=None if sample is None else _estimate(review, maps, sample),
            comparison=review.compare(seed=seed) if comparison is None else comparison,
            suspects=review.suspects(seed=seed) if suspects is None else suspects,
            sweep=sweep,
            files=inputs,
            settings=settings or {},
            seed=seed,
        )
        title = title or (review.path.stem if review.path else "Review of the reference")
        draft.write_text(page(_body(subject, title, notes), title), encoding="utf-8")
    return target


def _body(subject: Subject, title: str, notes: Sequence[str]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["missing"] = pd.isna
    templates.filters |= {"panels": panels_html, "counted": counted, "whole": "{:,}".format}
    templates.filters |= {
        "percent": wording.percent,
        "area": wording.area,
        "and_list": wording.and_list,
    }
    review = subject.review
    templates.globals |= {"subject": subject, "review": review, "comparison": subject.comparison}
    templates.globals |= {"tally": review.tally, "colours": review.colours}
    sections = {
        section: templates.get_template(f"{section.name}.html").render(names)
        for section in SECTIONS
        if (names := section.names(subject)) is not None
    }
    return templates.get_template("report.html").render(
        title=title,
        notes=notes,
        written=datetime.now(UTC),
        answers=answers(subject),
        steps=next_steps(subject),
        sections=sections,
    )


def _estimate(
    review: Review, maps: Maps, sample: gpd.GeoDataFrame | FilePath | AreaEstimate
) -> AreaEstimate:
    if not maps.after or len(maps.after.by_scan) > 1:
        raise OptionError(
            "The points of sample= judge one map. Give it as map=.", option="write_report.sample"
        )
    [map] = maps.after.by_scan.values()
    if not isinstance(sample, AreaEstimate):
        is_in_legend = {*legend_of(map).values()} <= {*review.classes}  # An older map may not be.
        return estimate_areas(map, review.in_legend(sample) if is_in_legend else sample)
    ours, theirs = maps.areas[maps.after.title].align(sample.by_class["mapped"], fill_value=0)
    if not np.allclose(ours, theirs, rtol=1e-9):
        raise OptionError(
            "The estimate in sample= is of another map than map=. Give the points themselves.",
            option="write_report.sample",
        )
    return sample


def _check_are_current(
    review: Review, **given: Comparison | pd.DataFrame | xr.DataArray | None
) -> None:
    for name, result in given.items():
        if result is not None and not review.is_current(result):
            raise OptionError(
                f"What was given as {name}= is of other decisions, pixels or labels than the "
                "review's. Make it again, or leave it out.",
                option=f"write_report.{name}",
            )
