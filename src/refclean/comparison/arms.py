"""Which polygons each arm trains on and is scored on, in one repeat."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from refclean.core.types import Indices, Mask
from refclean.models.fit import ABSENT
from refclean.reference.labels import Label, label_codes
from refclean.stacks.samples import Samples

ARMS = ("original", "cleaned", "random")
BEST, INDEPENDENT = "best", "independent"
VALIDATIONS = (BEST, "unchanged", "all", "own")
VALIDATION_TITLES = {
    BEST: "best-known labels",
    "unchanged": "unchanged polygons",
    "all": "all, as delivered",
    "own": "own (paper's protocol)",
    INDEPENDENT: "independent stack",
}
#: The cleaned arm without its relabels and trims, which sets their share of a gain apart.
FLAGS_ONLY = "flags only"
#: The best-known labels, supposing that the flagged and trimmed polygons were sound after all.
FLAGS_SOUND = "flags sound"

#: A class code for every polygon, or ABSENT for one that takes no part.
Codes = NDArray[np.intp]


@dataclass(frozen=True)
class Cleaning:
    """An expert's decisions, as class codes over the polygons of one ``Samples``.

    The ``trimmed`` polygons train without the ``dropped`` pixels, which are positions in the stack.
    ``idle_flags`` and ``idle_relabels`` count the decisions on other polygons, which have no
    pixels or no delivered label and so play no part.
    """

    classes: tuple[Label, ...]
    delivered: Codes
    cleaned: Codes
    ids: pd.Index
    trimmed: Mask
    dropped: Indices
    idle_flags: int = 0
    idle_relabels: int = 0

    @classmethod
    def of(
        cls,
        samples: Samples,
        flagged: Iterable[Any],
        relabels: Mapping[Any, Label],
        dropped: ArrayLike = (),
    ) -> Self:
        classes = tuple(dict.fromkeys([*samples.classes, *relabels.values()]))
        places = samples.ids.get_indexer(list(relabels))
        codes = label_codes(relabels.values(), classes)
        cleaned = samples.codes.copy()
        cleaned[places[places >= 0]] = codes[places >= 0]
        flags = samples.ids.get_indexer(list(flagged))
        cleaned[flags[flags >= 0]] = ABSENT
        idle = (int((found < 0).sum()) for found in (flags, places))
        dropped = np.asarray(dropped, np.intp)
        trimmed = np.isin(np.arange(len(samples)), samples.owner[np.isin(samples.rows, dropped)])
        return cls(classes, samples.codes, cleaned, samples.ids, trimmed, dropped, *idle)

    @property
    def counts(self) -> dict[str, int]:
        """How many polygons are flagged, relabelled and trimmed, as the review counts them."""
        return {
            "flagged": int(self.flagged.sum()) + self.idle_flags,
            "relabelled": int(self.relabelled.sum()) + self.idle_relabels,
            "trimmed": int((self.trimmed & ~self.relabelled).sum()),
        }

    @property
    def flagged(self) -> Mask:
        return self.cleaned == ABSENT

    @property
    def relabelled(self) -> Mask:
        return (self.cleaned != self.delivered) & ~self.flagged

    @property
    def changes(self) -> dict[Label, Label | None]:
        """By id, the new label of each relabelled polygon, and None for each flagged one."""
        changed = self.cleaned != self.delivered
        labels = [None if code == ABSENT else self.classes[code] for code in self.cleaned[changed]]
        return dict(zip(self.ids[changed], labels, strict=True))

    def class_sizes(self, codes: Codes) -> NDArray[np.intp]:
        return np.bincount(codes[codes != ABSENT], minlength=len(self.classes))

    def arms(self, training: Mask, lots: NDArray[np.intp]) -> dict[str, Codes]:
        """Each arm's view of every polygon, on both sides of the split.

        In each half and class, the random arm loses the polygons with the lowest ``lots``, as
        many as were flagged there. A further flag so changes it by one polygon, in one half.
        """
        stratum = 2 * self.delivered + training
        order = np.lexsort((lots, stratum))
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order)) - np.searchsorted(stratum[order], stratum[order])
        quota = np.bincount(stratum, self.flagged)[stratum]
        return {
            "original": self.delivered,
            "cleaned": self.cleaned,
            "random": only(self.delivered, rank >= quota),
            FLAGS_ONLY: only(self.delivered, ~self.flagged),
        }

    def validation(self, name: str, arm: Codes) -> Codes:
        """A reference against which one arm's prediction is scored."""
        if name == "unchanged":
            return only(self.delivered, (self.cleaned == self.delivered) & ~self.trimmed)
        if name == BEST:  # Scored on the kept pixels alone, a trim would gain by construction.
            return only(self.cleaned, ~self.trimmed)
        if name == FLAGS_SOUND:
            return np.where(self.flagged, self.delivered, self.cleaned)
        return {"all": self.delivered, "own": arm}[name]


def only(codes: Codes, polygons: Mask) -> Codes:
    return np.where(polygons, codes, ABSENT)
