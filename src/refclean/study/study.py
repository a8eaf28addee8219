"""`Study`: what a study file describes, each part made when it is first used."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import refclean as rc
from refclean.core.findings import Finding, gathering, note
from refclean.errors import RefcleanError, choices, listing
from refclean.study.document import Document, Place, StudyError
from refclean.study.settings import KEYS, Reference, read_settings

if TYPE_CHECKING:
    import geopandas as gpd
    import xarray as xr

    from refclean.rasters.bands import Banded
    from refclean.widgets.workbench import Workbench

    #: Cubes by the name of their scan. A mosaic is one cube, under the name "".
    Scans = dict[str, xr.DataArray]

logger = logging.getLogger(__name__)

_IMAGERY = "raster", "scans", "lidar"


def load_study(path: str | PathLike[str]) -> "Study":
    """Read a study file. No data is read until the result is asked for it.

    Raises
    ------
    StudyError
        Naming every wrong key, wrong value and missing file, each with its line.
    """
    return Study(path)


class Study:
    """The data, features and review of a study file, from `load_study`.

    Attributes
    ----------
    path, review_file, folder
        The study file, the review file and the folder for results.
    settings
        The file's values by section and key, as in ``settings.comparison.repeats``.
    notes
        The warnings that came up in making the features, such as bands that were left out.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._document = Document(self.path)
        self.settings = read_settings(self._document)
        self.notes: list[Finding] = []
        self.title = self.settings.title or self.path.stem
        self.review_file = self.settings.review or self.path.with_suffix(".refclean")
        self.folder = self.settings.outputs.folder or self.path.parent / f"{self.path.stem}-results"

    def __repr__(self) -> str:
        return f"Study {self.title!r} from {self.path}"

    @cached_property
    def reference(self) -> "gpd.GeoDataFrame | None":
        """The labelled polygons. None for a table of pixels."""
        if labels := self.settings.label_raster:
            with self._blaming("label_raster"):
                return rc.reference_from_raster(labels.path, **labels.for_reading)
        return self._read("reference", self.settings.reference)

    @property
    def cube(self) -> "xr.DataArray | Scans | None":
        """The imagery to look at: the raster, a dict of scans by name, or else the LiDAR cube.

        A table's samples are seen in their own values, which may be of other years than a raster.
        """
        return None if self.settings.table else _as_given(self._imagery or self.features_by_scan)

    @property
    def features(self) -> "xr.DataArray | Scans | None":
        """The cube that models map, or a dict of them for scans. None for a table alone."""
        return _as_given(self.features_by_scan)

    @cached_property
    def features_by_scan(self) -> "Scans":
        """`features` as a dict in any case, where a mosaic has the name ``""``."""
        self.check()
        mnf, shared = self.mnf, [*self._lidar(), *self._extra_rasters]
        parts = dict.fromkeys(self.scan_names, shared)
        for name, cube in self._composites.items():
            bands = [cube] if self.settings.features.keeps_bands else []
            components = [mnf.transform(cube)] if mnf else []
            parts[name] = [*bands, *components, *self._derived[name], *shared]
        with self._blaming("lidar" if self.settings.lidar else "extra_rasters"):
            return {name: rc.stack_bands(*cubes) for name, cubes in parts.items()}

    @cached_property
    def mnf(self) -> "rc.MNF | None":
        """The fitted transform, if the study has one. Scans share one, fitted on them all."""
        if self.settings.features.mnf is None:
            return None
        from refclean.study.scans import end_to_end

        scans = list(self._composites.values())
        logger.info("Fitting the MNF")
        with self._blaming("features", "mnf"):
            return rc.MNF(self.settings.features.mnf).fit(end_to_end(scans))

    @cached_property
    def stack(self) -> "xr.Dataset":
        """The features under each reference polygon, as delivered."""
        if table := self.settings.table:
            with self._blaming("table"):
                stack = rc.stack_from_table(table.path, **table.options("path"))
            stack = self._composite(stack)
            if derived := self._indices_and_moments(stack):
                stack = rc.stack_bands(*[stack] * self.settings.features.keeps_bands, *derived)
        else:
            features = self.features_by_scan
            logger.info("Extracting the pixels")
            stack = self._extract(features, self.reference, self._labels_key)
        with self._blaming("colours"):
            return rc.with_colours(stack, self.settings.colours or {})

    @cached_property
    def validation(self) -> "xr.Dataset | None":
        """The stack of independent polygons, if the study has any."""
        if self._validation_layer is None:
            return None
        return self._extract(self.features_by_scan, self._validation_layer, "validation")

    @cached_property
    def review(self) -> "rc.Review":
        """The review file on `stack`, opened or created."""
        self.check()
        stack = self.stack
        if not self.review_file.exists():
            others = [file.name for file in self.review_file.parent.glob("*.refclean")]
            beside = f" To go on with {listing(others)}, name it under 'review:'." * bool(others)
            logger.info("Starting a new review in %s.%s", self.review_file, beside)
        with self._blaming("review"):
            return rc.Review(stack, self.review_file)

    @property
    def scan_names(self) -> list[str]:
        """The keys of `features_by_scan`, known without making any feature."""
        return list(self._imagery) or [""] * (not self.settings.table)

    @property
    def inputs(self) -> list[Path]:
        """The files that no result may replace."""
        from refclean.rasters.cube import source_files

        cubes = [*self._imagery.values(), *self._extra_rasters]
        named = [path for cube in cubes for path in source_files(cube)]
        for _, section in self.settings:
            path = getattr(section, "path", [])
            named += path if isinstance(path, list) else [path]
        named += filter(None, [self.settings.suspects.probabilities, self.settings.field.labelled])
        return [self.path, self.review_file, *named]

    def ranking_options(self) -> dict[str, Any]:
        """The study's arguments for `Review.suspects` and `Review.errors_left`."""
        from refclean.reference.columns import find_column
        from refclean.reference.labels import clean_ids
        from refclean.reference.tables import read_table

        wanted = self.settings.suspects
        options = wanted.options() | {"seed": self.settings.seed}
        if wanted.probabilities:
            with self._blaming("suspects", "probabilities"):
                name = self.stack.attrs.get("id_column") or "polygon"
                table = read_table(wanted.probabilities, {"id": name})
                name = find_column(table.columns, name, "id")
                options["probabilities"] = table.set_axis(clean_ids(table.pop(name), name))
        return options

    def comparison_options(self) -> dict[str, Any]:
        """The study's arguments for `Review.compare`."""
        wanted = self.settings.comparison
        options = {"model": list(dict.fromkeys(wanted.models)), "seed": self.settings.seed}
        return wanted.options("models") | options | {"validation": self.validation}

    def train(self, stack: "xr.Dataset") -> "rc.Model":
        """Train the model that makes the study's maps, usually on ``review.cleaned``."""
        wanted = self.settings.comparison
        cap = {"max_pixels": wanted.max_pixels} if wanted.max_pixels else {}
        return rc.train(stack, wanted.models[0], seed=self.settings.seed, **cap)

    def predict(self, model: "rc.Model", scan: str = "") -> "xr.DataArray":
        """The lazy map of the raster or of a scan, smoothed as the study asks."""
        mapped = model.predict(self.features_by_scan[scan])
        size = self.settings.outputs.majority_filter
        return rc.majority_filter(mapped, size) if size else mapped

    def workbench(self, review: "rc.Review | None" = None, **options: Any) -> "Workbench":
        """Open `workbench` with the study's settings, on `review` or on another of its stack.

        The live comparison uses the first model. ``options`` replace the study's.
        """
        review, layout = review or self.review, self.settings.layout.options("perplexities")
        first: dict[str, Any] = {"model": self.settings.comparison.models[0], "cube": self.cube}
        first |= self.settings.workbench.options() | {"ranking": self.ranking_options()}
        return rc.workbench(review, **self.comparison_options() | layout | first | options)

    def check(self) -> None:
        """Hold the settings against the files' headers and columns, before any long work."""
        _ = self._checked

    @cached_property
    def _checked(self) -> bool:
        from refclean.rasters.band_coords import band_positions
        from refclean.reference.columns import find_column
        from refclean.reference.labels import as_label, sorted_classes
        from refclean.reference.reading import own_columns
        from refclean.stacks.stack import user_table
        from refclean.study.scans import dry_extract

        layer, wanted = self.reference, self.settings
        labels = self.stack["label"].values if layer is None else layer["label"]
        columns = (user_table(self.stack) if layer is None else own_columns(layer)).columns
        classes = sorted_classes(labels)
        for number, name in enumerate(wanted.layout.exclude or []):
            with self._blaming("layout", "exclude", number):
                if as_label(name, classes) not in classes:
                    raise StudyError(f"There is no class {name!r}. {choices(name, classes)}")
        for section in "suspects", "comparison":
            with self._blaming(section, "group_by"):
                group = getattr(wanted, section).group_by
                if group and (exact := find_column(columns, group, "group_by")) != group:
                    raise StudyError(f"The column is called {exact!r}.")
        if photos := wanted.workbench.photos:
            with self._blaming("workbench", "photos"):
                find_column(columns, photos, "photos")
        for key, polygons in ((self._labels_key, layer), ("validation", self._validation_layer)):
            if polygons is not None and self._imagery:
                with self._blaming(key):
                    dry_extract(self._imagery, polygons, self._scan_column)
        if wanted.features.mnf:
            bands = next(iter(self._imagery.values())).sizes["band"]
            if wanted.features.mnf > bands:
                fault = f"The imagery has {bands} bands. Ask for at most {bands} components."
                raise self._document.error([(("features", "mnf"), fault)])
        _ = self._derived, self._extra_rasters
        if wanted.table and wanted.raster:
            kept = [self._composites[""]] * wanted.features.keeps_bands
            with self._blaming("raster"):
                band_positions(rc.stack_bands(*kept, *self._derived[""]), self.stack["band"])
        return True

    @property
    def _scan_column(self) -> str | None:
        return self.settings.scans.column if self.settings.scans else None

    @property
    def _labels_key(self) -> str:
        return "label_raster" if self.settings.label_raster else "reference"

    @cached_property
    def _validation_layer(self) -> "gpd.GeoDataFrame | None":
        return self._read("validation", self.settings.validation)

    @cached_property
    def _imagery(self) -> "Scans":
        if not (given := self.settings.raster or self.settings.scans):
            return {}
        from refclean.study.bands import without_bands
        from refclean.study.scans import open_scans

        options = given.options("path", "column", "drop_bands")
        with self._blaming("raster" if self.settings.raster else "scans"):
            if self.settings.raster:
                cubes = {"": rc.open_cube(given.path, **options)}
            else:
                cubes = open_scans(given.path, **options)
            return {name: without_bands(cube, given.drop_bands) for name, cube in cubes.items()}

    @cached_property
    def _composites(self) -> "Scans":
        """The imagery in the study's periods. Beside a table, those begin as the table's do."""
        like = self.stack if self.settings.table else None
        return {name: self._composite(cube, like) for name, cube in self._imagery.items()}

    def _composite(self, banded: "Banded", like: "xr.Dataset | None" = None) -> "Banded":
        """Gaps are left to the learners, whose filling does not give the clouds away."""
        if not (every := self.settings.features.composite):
            return banded
        with self._blaming("features", "composite"):
            return rc.composite(banded, every if like is None else None, like=like, fill=False)

    @cached_property
    def _derived(self) -> dict[str, list["xr.DataArray"]]:
        """The indices and moments of each scan."""
        return {name: self._indices_and_moments(cube) for name, cube in self._composites.items()}

    def _indices_and_moments(self, banded: "Banded") -> list["Banded"]:
        wanted, derived = self.settings.features, []
        if wanted.indices:
            with self._blaming("features", "indices"):
                names = None if "all" in wanted.indices else wanted.indices
                derived.append(rc.spectral_indices(banded, names))
        if wanted.moments:
            with self._blaming("features", "moments"):
                derived.append(rc.spectral_moments(banded))
        return derived

    @cached_property
    def _extra_rasters(self) -> list["xr.DataArray"]:
        with self._blaming("extra_rasters"):
            return [rc.open_cube(path) for path in self.settings.extra_rasters]

    def _lidar(self) -> list["xr.DataArray"]:
        if not (lidar := self.settings.lidar):
            return []
        logger.info("Reading the point cloud")
        with self._blaming("lidar"):
            return [rc.lidar_features(lidar.path, **lidar.options("path"))]

    def _read(self, key: str, layer: Reference | None) -> "gpd.GeoDataFrame | None":
        with self._blaming(key):
            return layer and rc.read_reference(layer.path, **layer.for_reading)

    def _extract(self, cubes: "Scans", layer: "gpd.GeoDataFrame", key: str) -> "xr.Dataset":
        with self._blaming(key):
            options = getattr(self.settings, key).for_extraction
            return rc.extract(cubes, layer, scan=self._scan_column, **options)

    @contextmanager
    def _blaming(self, *place: str | int) -> Iterator[None]:
        """Give the library's errors their place in the file, and their fix in its terms."""
        try:
            with gathering() as findings:
                yield
        except RefcleanError as error:
            raise self._document.error([self._located(place, str(error), error.option)]) from error
        finally:
            for finding in findings:
                fix = self._located(place, finding.fix, finding.option)[1].strip()
                note(finding.fact, fix=fix)
                located = Finding(finding.fact, fix=fix)
                # The report tells in full what became of the polygons, from the stack.
                if finding.option != "extract.reference" and located not in self.notes:
                    self.notes.append(located)

    def _located(self, place: Place, message: str, option: str | None) -> tuple[Place, str]:
        """Point to the key that stands for an argument, or say where that key would go."""
        function, _, name = (option or "").rpartition(".")
        section, key = ("scans", "column") if name == "scan" else (str(place[0]), name)
        if option == "composite.like":
            section, key = "features", "composite"
        if function == "open_cube" and section not in ("extra_rasters", "label_raster"):
            section = next((one for one in _IMAGERY if getattr(self.settings, one)), "table")
        if (section, key) in self._document:
            return (section, key), message
        if key in KEYS.get(section, []):
            return place, f"{message} In this file, {name}= is '{key}:' under '{section}:'."
        return place, message


def _as_given(cubes: "Scans") -> "xr.DataArray | Scans | None":
    return cubes.get("", cubes or None)
