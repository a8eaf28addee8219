"""What a report is about: one moment of a review, and the results that go with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import xarray as xr

from refclean.comparison.result import Comparison
from refclean.comparison.verdict import Outcome
from refclean.plot.classes import mean_profiles
from refclean.rasters.series import is_series
from refclean.review.review import Review
from refclean.study import description
from refclean.study.report.chips import Chips
from refclean.study.report.maps import Maps
from refclean.study.report.quality import Quality
from refclean.suspects.errors_left import ErrorsLeft
from refclean.suspects.overlaps import Overlap
from refclean.validation.estimation import AreaEstimate


@dataclass(frozen=True)
class Subject:
    """The arguments of `write_report`, and the figures that several sections quote."""

    review: Review
    scans: Sequence[xr.DataArray]
    comparison: Comparison
    suspects: pd.DataFrame
    sweep: xr.DataArray | None
    maps: Maps
    estimate: AreaEstimate | None
    files: Sequence[Path]
    settings: Mapping[str, object]
    seed: int

    @cached_property
    def outcome(self) -> Outcome:
        """The verdict. Where models differ on it, it is not clear."""
        first, *others = {self.comparison.outcome(model) for model in self.comparison.models}
        return Outcome.UNCLEAR if others else first

    @property
    def is_changed(self) -> bool:
        """Whether the decisions change what a model trains on."""
        return self.outcome is not Outcome.NOTHING

    @property
    def is_series(self) -> bool:
        return is_series(self.scans[0] if self.scans else self.review.stack)

    @property
    def errors_left(self) -> ErrorsLeft:
        left: ErrorsLeft = self.suspects.attrs["errors_left"]
        return left

    @cached_property
    def to_check(self) -> pd.DataFrame:
        """The suspects but those that wait for a field visit, as in the workbench."""
        return self.suspects[~self.suspects.index.isin(self.review.revisits.index)]

    @property
    def overlaps(self) -> tuple[Overlap, ...]:
        return tuple(self.suspects.attrs["overlaps"])

    @cached_property
    def polygons(self) -> pd.DataFrame:
        return description.polygon_table(self.review.stack)

    @cached_property
    def quality(self) -> Quality:
        return Quality(self.comparison, self.polygons["n_pixels"])

    @cached_property
    def chips(self) -> Chips:
        return Chips(self.review.stack, self.scans)

    @cached_property
    def means(self) -> xr.DataArray:
        """The spectrum of each polygon as delivered, which several figures draw."""
        return mean_profiles(self.review.stack, self.scans or None)
