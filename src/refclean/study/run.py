"""`run_study`: from a study file to its comparison, tables, maps and report."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import refclean as rc
from refclean.core.display import notebook_html, tagged
from refclean.core.output import replacing_in, written_in
from refclean.study.settings import Section
from refclean.study.study import Study

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from refclean.validation.estimation import AreaEstimate

logger = logging.getLogger(__name__)

#: The files of each kind of raster: a class map has its QGIS style beside it.
_LAYERS = {
    "map": (".tif", ".qml"),
    "original_map": (".tif", ".qml"),
    "confidence": (".tif",),
    "probabilities": (".tif",),
    "applicability": (".tif", ".qml"),
}


@dataclass(frozen=True, repr=False)
class Results:
    """What `run_study` returns.

    Attributes
    ----------
    comparison
        Of the review's decisions.
    folder, files
        Where the results are, and those that this run wrote.
    older
        Results of earlier runs that this one did not renew.
    """

    comparison: "rc.Comparison"
    folder: Path
    files: list[Path]
    older: list[Path]

    def __repr__(self) -> str:
        return f"{self.comparison}\n\n{self._listed()}"

    def _repr_html_(self) -> str:
        return self.comparison._repr_html_() + notebook_html(tagged(self._listed(), "pre"))

    def _listed(self) -> str:
        lines = [f"  {file.name}" for file in self.files]
        lines += [f"  {file.name} (left from an earlier run)" for file in self.older]
        return "\n".join([f"In {self.folder}:", *lines]) if lines else "No file was asked for."


def run_study(study: Study | str | PathLike[str], *, overwrite: bool = False) -> Results:
    """Compare a study's decisions, and write the results that its file asks for.

    The results appear together at the end, so a run that fails or is stopped leaves those of the
    last run as they were. Each step is logged at level INFO.

    Parameters
    ----------
    study
        A study file, or the result of `load_study`.
    overwrite
        Also replace files that this study did not write, or that changed since. An input or the
        review file is never replaced.
    """
    study = study if isinstance(study, Study) else Study(study)
    study.check()
    folder, kind = study.folder, f"result of {study.path.name}"
    with replacing_in(
        folder,
        _file_names(study),
        kind,
        inputs=study.inputs,
        overwrite=overwrite,
        rename="Name another 'folder:' under 'outputs:'",
        force="--overwrite (overwrite=True)",
    ) as drafts:
        comparison = _write_all(study, drafts)
        files = [folder / draft.name for draft in sorted(drafts.glob("[!.]*"))]
    older = [file for file in written_in(folder, kind) if file not in files]
    return Results(comparison, folder, files, older)


def _file_names(study: Study) -> Iterator[str]:
    wanted = study.settings.outputs
    if wanted.report:
        yield "report.html"
    if wanted.tables:
        yield from (_export_name(study), "suspects.csv", "scores.csv")
        yield from ["areas.csv"] * (wanted.map and bool(study.scan_names))
    if study.settings.field.labelled:
        yield "estimated_areas.csv"
    if wanted.model:
        yield from ["model.npz", *["mnf.npz"] * bool(study.settings.features.mnf)]
    for kind, endings in _LAYERS.items():
        for scan in study.scan_names if wanted.wants(kind) else ():
            yield from (_stem(kind, scan) + ending for ending in endings)


def _export_name(study: Study) -> str:
    return "reviewed.csv" if study.settings.table else "reviewed.gpkg"


def _stem(kind: str, scan: str) -> str:
    return f"{kind}-{scan}" if scan else kind


def _write_all(study: Study, folder: Path) -> "rc.Comparison":
    settings, wanted = study.settings, study.settings.outputs
    live, options = study.review, study.comparison_options()
    logger.info("Laying out the polygons")
    layout = live.layout(**settings.layout.options("perplexities"))
    logger.info("Comparing the cleaned reference with the original")
    revision, comparison = live.revision, live.compare(**options)
    # Someone may go on deciding in the workbench, and all results must be of one moment.
    review = live.snapshot()
    if review.revision != revision:
        logger.info("Comparing again, since decisions were made meanwhile")
        comparison = review.compare(**options)
    suspects = review.suspects(**study.ranking_options())
    maps = _write_maps(study, review, folder)
    if wanted.tables:
        # With a form, the next run would find answers in its way. Those have their own folder.
        review.export(folder / _export_name(study), form=False)
        _write_tables(folder, suspects, comparison, maps["map"])
    estimate = None
    if settings.field.labelled:
        estimate = rc.estimate_areas(maps["map"][""], review.in_legend(settings.field.labelled))
        _write_estimate(estimate, folder)
    if wanted.report:
        logger.info("Writing the report")
        sweep = None
        if perplexities := settings.layout.perplexities:
            sweep = rc.perplexity_sweep(
                review.cleaned, perplexities, seed=settings.seed, exclude=layout.attrs["exclude"]
            )
        rc.write_report(
            review,
            folder / "report.html",
            cube=study.cube,
            comparison=comparison,
            suspects=suspects,
            sweep=sweep,
            map=maps["map"],
            original_map=maps["original_map"],
            sample=estimate,
            title=study.title,
            notes=[_without_folders(note.fact, study) for note in study.notes],
            settings=dict(_on_record(settings, study.path.parent)),
            seed=settings.seed,
        )
    return comparison


def _write_maps(
    study: Study, review: "rc.Review", folder: Path
) -> dict[str, dict[str, "xr.DataArray"]]:
    """Write the models and rasters. Return the class maps by kind and scan, from their files."""
    wanted = study.settings.outputs
    kinds = [kind for kind in _LAYERS if wanted.wants(kind) and study.scan_names]
    if "original_map" in kinds and not review.tally.faulty:
        kinds.remove("original_map")
    maps: dict[str, dict[str, xr.DataArray]] = {"map": {}, "original_map": {}}
    if not (kinds or wanted.model):
        return maps
    model = study.train(review.cleaned)
    if wanted.model:
        model.save(folder / "model.npz")
        if study.mnf:
            study.mnf.save(folder / "mnf.npz")
    for kind in kinds:
        source = study.train(review.stack) if kind == "original_map" else model
        for scan, features in study.features_by_scan.items():
            path = folder / f"{_stem(kind, scan)}.tif"
            logger.info("Making %s", path.name)
            if kind in maps:
                maps[kind][scan] = rc.open_map(rc.write_map(study.predict(source, scan), path))
            elif kind == "probabilities":
                rc.write_cube(source.probabilities(features), path)
            else:
                rc.write_map(getattr(source, kind)(features), path)
    return maps


def _write_tables(
    folder: Path,
    suspects: "pd.DataFrame",
    comparison: "rc.Comparison",
    maps: dict[str, "xr.DataArray"],
) -> None:
    import pandas as pd

    from refclean.reference.writing import write_csv

    scores = comparison.scores[["kappa", "accuracy"]].to_dataframe()
    tables = {"suspects": suspects, "scores": scores}
    if maps:
        areas = {scan: rc.class_areas(one) for scan, one in maps.items()}
        tables["areas"] = areas[""] if "" in areas else pd.concat(areas, names=["scan"])
    for name, table in tables.items():
        write_csv(table.reset_index(), folder / f"{name}.csv")


def _write_estimate(estimate: "AreaEstimate", folder: Path) -> None:
    from refclean.reference.writing import write_csv

    table = estimate.by_class.reset_index().assign(unit=estimate.unit)
    overall = {"overall_accuracy": estimate.accuracy, "overall_margin": estimate.margin}
    write_csv(table.assign(**overall), folder / "estimated_areas.csv")


def _on_record(section: Section, home: Path, prefix: str = "") -> Iterator[tuple[str, str]]:
    """The keys that the file gives. Of a path outside the study's folder, only the name shows."""
    for key, value in section.options("title").items():
        if isinstance(value, Section):
            yield from _on_record(value, home, f"{key}.")
        else:
            items = value if isinstance(value, list) else [value]
            yield prefix + key, ", ".join(_written(item, home.resolve()) for item in items)


def _written(value: object, home: Path) -> str:
    if isinstance(value, Path):
        return value.relative_to(home).as_posix() if value.is_relative_to(home) else value.name
    if value is None or isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _without_folders(text: str, study: Study) -> str:
    folders = {str(path.parent).rstrip(os.sep) for path in study.inputs}
    for folder in sorted(filter(None, folders), key=len, reverse=True):
        text = text.replace(folder + os.sep, "")
    return text
