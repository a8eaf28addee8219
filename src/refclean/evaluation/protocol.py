"""The settings of a comparison."""

from dataclasses import dataclass

from refclean.data.samples import PIXEL_CAP
from refclean.errors import OptionError, choices

WEIGHTINGS = ("polygon", "pixel")


@dataclass(frozen=True)
class Protocol:
    """Everything about a comparison but the decisions, the models and the number of repeats."""

    seed: int = 0
    block_size: float | None = None
    group_by: str | None = None
    weighting: str = "polygon"
    max_pixels: int = PIXEL_CAP

    def __post_init__(self) -> None:
        if self.weighting not in WEIGHTINGS:
            raise OptionError(
                f"There is no weighting {self.weighting!r}. {choices(self.weighting, WEIGHTINGS)}"
            )

    def __str__(self) -> str:
        units = [f"blocks of {self.block_size:g}"] if self.block_size else []
        units += [f"the column {self.group_by}"] if self.group_by else []
        weights = "polygons weigh equally" if self.weighting == "polygon" else "scored by pixel"
        return f"split by {' and '.join(units) or 'polygon'}, {weights}, seed {self.seed}"
