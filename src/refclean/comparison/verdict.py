"""Put a comparison into words."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from refclean.comparison.arms import Cleaning
from refclean.comparison.gain import Gain, points
from refclean.core.display import counted
from refclean.errors import listing
from refclean.reference.labels import Label
from refclean.validation.spot_sample import SpotSample


class Outcome(Enum):
    """The words with which a verdict begins. Only a clear gain has "helped" in it."""

    NOTHING = "Nothing is flagged or relabelled, so there is nothing to compare yet"
    ONE_CLASS = "No verdict: the polygons left to validate on hold fewer than two classes"
    ONE_REPEAT = "No verdict from one repeat"
    WORSE = "Cleaning made things worse"
    UNCLEAR = "No clear gain"
    NOT_OVER_ALL = "No clear gain over keeping everything"
    CONDITIONAL = "A gain, if the flagged polygons were wrong"
    HELPED = "Cleaning helped"


@dataclass(frozen=True)
class Evidence:
    """The gains on which one model's verdict rests.

    ``over_random`` and ``over_original`` are on the headline validation set. ``if_sound`` is the
    gain over the original arm if the flagged polygons had the right labels, while that is unknown.
    """

    over_random: Gain
    over_original: Gain
    if_sound: Gain | None
    flagged: bool
    relabelled: bool
    trimmed: bool = False

    @property
    def outcome(self) -> Outcome:
        gain = self.over_random
        tests = {
            Outcome.NOTHING: not (self.flagged or self.relabelled or self.trimmed),
            Outcome.ONE_CLASS: np.isnan(gain.mean),
            Outcome.ONE_REPEAT: np.isnan(gain.low),
            Outcome.WORSE: gain.high < 0,
            Outcome.UNCLEAR: gain.low <= 0,
            Outcome.NOT_OVER_ALL: not self.over_original.low > 0,
            # Dropping sound but hard polygons gains on the others, and loses that on the dropped.
            Outcome.CONDITIONAL: self.if_sound and self.if_sound.mean <= 0,
        }
        return next((outcome for outcome, holds in tests.items() if holds), Outcome.HELPED)

    def sentence(self) -> str:
        """Say what was seen."""
        outcome = self.outcome
        if outcome in (Outcome.NOTHING, Outcome.ONE_CLASS):
            return f"{outcome.value}."
        control = "random removal" if self.flagged else "the original reference"
        rest = {
            Outcome.UNCLEAR: ", which chance could explain",
            Outcome.NOT_OVER_ALL: f", but {self.over_original} against the original reference",
            Outcome.CONDITIONAL: ". Removing sound but difficult polygons shows such a gain too",
        }.get(outcome, "")
        words = outcome.value if self.flagged else outcome.value.replace("flagged", "trimmed")
        return f"{words}: {self.over_random} against {control}{rest}.{self._relabel_share()}"

    def _relabel_share(self) -> str:
        kinds = ["relabels"] * self.relabelled + ["trims"] * self.trimmed
        if not (self.flagged and kinds):
            return ""
        share = points(self.over_random.from_relabels)
        which = " and ".join(kinds).capitalize()
        return f" {which}, for which random removal is no control, account for {share} of that."


def basis(cleaning: Cleaning, spot: SpotSample | None, independent: bool) -> str:
    """Say what the headline was scored on, and what that assumes."""
    if independent:
        return "The test is scored on the independent polygons."
    if spot:
        return (
            f"The result is an estimate for the true labels, from a spot check of "
            f"{counted(spot.size, 'polygon')}."
        ) + (f" It leaves out the {spot.unclear:,} that could not be made out.") * bool(
            spot.unclear
        )
    assumed = (
        "your relabels and all other labels" if cleaning.relabelled.any() else "the labels left"
    )
    kinds = compress(("flagged", "trimmed"), (cleaning.flagged.any(), cleaning.trimmed.any()))
    unscored = " and ".join(kinds)
    return (
        f"The test {f'leaves the {unscored} polygons unscored, and ' * bool(unscored)}"
        f"assumes that {assumed} are right. A blind spot check would measure the gain against the "
        "true labels."
    )


def lost_classes(cleaning: Cleaning) -> list[str]:
    """A sentence on the classes that cleaning emptied, if there are any."""
    before, after = cleaning.class_sizes(cleaning.delivered), cleaning.class_sizes(cleaning.cleaned)
    lost = list(compress(cleaning.classes, (before > 0) & (after == 0)))
    return [f"No polygon is left of {_classes(lost)}, so no map can show it."] if lost else []


def caveats(cleaning: Cleaning, classes: Sequence[Label], unscored: NDArray[np.bool_]) -> list[str]:
    """Say which classes and decisions were not judged."""
    before, after = cleaning.class_sizes(cleaning.delivered), cleaning.class_sizes(cleaning.cleaned)
    in_use = before + after > 0
    unjudged = list(compress(classes, in_use & ((after < 2) | unscored[: len(after)])))
    notes = []
    if unjudged:
        notes.append(
            f"Could not judge {_classes(unjudged)}: that takes a polygon to train on and "
            "another to validate on."
        )
    if idle := cleaning.idle_flags + cleaning.idle_relabels:
        notes.append(
            f"Of the flagged and relabelled polygons, {idle:,} came without pixels or without a "
            "label, and so play no part in this comparison."
        )
    return notes


def _classes(labels: Sequence[Label]) -> str:
    return f"the class{'es' * (len(labels) > 1)} {listing(labels, most=30)}"
