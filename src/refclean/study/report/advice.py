"""What to do next: the steps that the review's figures call for, the most urgent first."""

from collections.abc import Iterator
from typing import NamedTuple

from refclean.comparison.verdict import Outcome
from refclean.core.display import counted
from refclean.study.description import FEW_POLYGONS
from refclean.study.fieldwork import PRECISION
from refclean.study.report.subject import Subject
from refclean.study.report.wording import and_list
from refclean.suspects.errors_left import MANY_LEFT, WORTH_GOING_ON
from refclean.validation.estimation import Z


class Step(NamedTuple):
    action: str
    reason: str


def next_steps(subject: Subject) -> list[Step]:
    kinds = _loose_ends, _checks, _spot_check, _legend, _fieldwork
    return [step for kind in kinds for step in kind(subject)]


def _loose_ends(subject: Subject) -> Iterator[Step]:
    tally = subject.review.tally
    if subject.maps.is_outdated:
        yield Step("Make the maps again.", "Those in this report do not follow from its decisions.")
    if tally.disputed:
        yield Step(
            f"Settle the {counted(tally.disputed, 'dispute')}.",
            "A polygon in dispute still trains the map as it was delivered.",
        )
    if tally.not_applied:
        yield Step(
            f"Look again at {counted(tally.not_applied, 'polygon')}.",
            "The layer was edited after the decisions on them, which no longer count.",
        )
    if subject.outcome is Outcome.WORSE:
        yield Step("Go over the decisions again.", "As they stand, they make the map worse.")


def _checks(subject: Subject) -> Iterator[Step]:
    left, count = subject.errors_left, min(len(subject.to_check), 20)
    if count and not (left.checks or left.spot_checks):
        yield Step(
            f"Have an expert check the first {counted(count, 'suspect')}.",
            "That shows whether this reference has errors, and of what kind.",
        )
    elif count and left.next_20 >= WORTH_GOING_ON:
        yield Step(
            f"Check the next {counted(count, 'suspect')}.",
            f"About {left.next_20:.0f} of them should prove wrong.",
        )
    elif left.low >= MANY_LEFT and left.spot_checks:
        yield Step(
            "Look for the errors that the ranking misses.",
            "Start from those that the spot check met, and check their neighbours and look-alikes.",
        )


def _spot_check(subject: Subject) -> Iterator[Step]:
    spot = subject.review.spot_check(0)
    if not len(spot.ids):
        yield Step(
            "Do a blind spot check.",
            "An expert names the class of some random polygons without seeing their labels. Only "
            "that measures the errors that are left, and the true gain.",
        )
    elif waiting := len(spot.pending):
        yield Step("Finish the spot check.", f"It lacks {counted(waiting, 'answer')}.")
    elif found := len(spot.disagreements):
        yield Step(
            f"Decide on the {counted(found, 'label')} that the spot check contradicts.",
            "Its answers change no label by themselves.",
        )


def _legend(subject: Subject) -> Iterator[Step]:
    for overlap in subject.overlaps:
        gain = 100 * (overlap.merged_accuracy - overlap.accuracy)
        yield Step(
            f"Consider merging {and_list(overlap.labels)}.",
            "These data cannot tell them apart. As one class, they would raise the accuracy by "
            f"about {counted(round(gain), 'point')}. To keep them apart takes other imagery.",
        )


def _fieldwork(subject: Subject) -> Iterator[Step]:
    cleaning = subject.comparison.cleaning
    if waiting := subject.review.tally.to_revisit:
        yield Step(
            f"Visit {counted(waiting, 'polygon')} in the field.",
            "The imagery could not settle these. refclean writes a form for the field team.",
        )
    sizes = zip(cleaning.classes, cleaning.class_sizes(cleaning.cleaned), strict=True)
    few = [label for label, size in sizes if 0 < size < FEW_POLYGONS]
    # More plots do not part classes that overlap.
    alike = {label for overlap in subject.overlaps for label in overlap.labels}
    if wanting := [one for one in dict.fromkeys([*subject.quality.weak, *few]) if one not in alike]:
        yield Step(
            f"Survey more plots of {and_list(wanting)}.",
            "The map is weakest there."
            + " refclean suggests the sites that would teach it most." * bool(subject.scans),
        )
    if subject.maps.after and not subject.estimate:
        yield Step(
            "Check the map at random points before its areas are published.",
            f"About {round((Z / 2 / PRECISION) ** 2, -1):.0f} points, which refclean draws, give "
            f"its accuracy with a margin of ±{PRECISION:.0%}, and each class's true area.",
        )
