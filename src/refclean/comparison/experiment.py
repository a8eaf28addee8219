"""Run the repeats of a comparison."""

from collections.abc import Iterator, Sequence
from itertools import islice
from threading import Event
from typing import Any

import numpy as np
import xarray as xr

from refclean.comparison.arms import Cleaning
from refclean.comparison.gain import FULL_REPEATS
from refclean.comparison.repeats import Repeat, Setup
from refclean.comparison.result import Comparison
from refclean.comparison.scoring import Scorer
from refclean.core import scheduling
from refclean.core.types import Floats
from refclean.errors import OptionError, StackError, listing
from refclean.models.fit import ABSENT
from refclean.models.registry import ModelSpec, make_estimator, model_name
from refclean.stacks.samples import Samples
from refclean.validation.accuracy import joined
from refclean.validation.fits import FitRunner
from refclean.validation.independence import independent_samples
from refclean.validation.protocol import Design, Protocol
from refclean.validation.splitters import GroupHalves
from refclean.validation.spot_sample import SpotSample

#: Four repeats show what is at stake in each polygon, and beyond so many polygons two do.
_MANY = 5000


class Experiment:
    """One stack under one protocol. Splits and bins never depend on the decisions."""

    def __init__(
        self, stack: xr.Dataset, protocol: Protocol, validation: xr.Dataset | None = None
    ) -> None:
        if protocol.split == "pixel":
            raise OptionError(
                'A comparison removes whole polygons, so its split is "spatial" or "polygon".',
                option="split",
            )
        self._design = Design(stack, protocol)
        self.samples = own = self._design.samples
        self._independent, weights = own.take(np.zeros(len(own), bool)), np.zeros(0)
        values = own.values
        if validation is not None:
            self._independent, weights = protocol.sample(self._apart(validation, stack))
            values = np.concatenate([values, self._independent.values])
        self._owner = np.r_[own.owner, len(own) + self._independent.owner]
        self._weights = np.r_[self._design.weights, weights]
        self._runner = FitRunner(values)

    def run(
        self,
        cleaning: Cleaning,
        models: Sequence[ModelSpec],
        repeats: int | None,
        cancel: Event | None = None,
        spot: SpotSample | None = None,
    ) -> Iterator[Comparison]:
        """Yield the comparison so far after each repeat. The last has all that were ``planned``.

        With no number of ``repeats``, it ends when more could not change the verdict.
        """
        planned = FULL_REPEATS if repeats is None else repeats
        if planned < 1 or not models:
            raise OptionError("A comparison needs at least one model and one repeat.")
        scorer = Scorer(self._setup(cleaning, models), spot)
        for done in self._repeats(scorer.setup, planned, cancel):
            result = Comparison(scorer, done, planned)
            if repeats is None and result.can_stop:
                yield Comparison(scorer, done, len(done))
                return
            yield result

    def stakes(self, cleaning: Cleaning, cancel: Event | None) -> Floats:
        """Where a forest's gain depends on the true label, as at `Scorer.stakes`."""
        setup = self._setup(cleaning, ["forest"])
        repeats = 2 if len(self.samples) > _MANY else 4
        *_, last = self._repeats(setup, repeats, cancel, arms=("cleaned", "original"))
        return Scorer(setup, None).stakes(last, "forest", "original")

    def _setup(self, cleaning: Cleaning, models: Sequence[ModelSpec]) -> Setup:
        if cleaning.flagged.all():
            raise StackError("Every polygon is flagged, so nothing is left to train on.")
        classes, places = joined(cleaning.classes, self._independent.classes)
        rows = self._runner.trainer, self._owner, self._weights, places[self._independent.codes]
        return Setup(self._design, cleaning, _named(models), classes, *rows)

    def _repeats(
        self, setup: Setup, repeats: int, cancel: Event | None, arms: Sequence[str] = ()
    ) -> Iterator[tuple[Repeat, ...]]:
        """Yield the repeats so far, after each one. All arms are fitted, unless some are named."""
        drawn, done = self._draw(setup.cleaning, repeats), list[Repeat]()
        # The first repeat runs alone, to answer soon; the rest, as many as keep all cores busy.
        while batch := list(islice(drawn, max(scheduling.workers() // 2, 1) if done else 1)):
            wanted = [
                (repeat, model, arm)
                for repeat in batch
                for model in setup.models
                for arm, codes in repeat.arms.items()
                if arm in (arms or repeat.arms) and (codes[repeat.training] != ABSENT).any()
            ]
            fits = [setup.fit(*one) for one in wanted]
            outcomes = self._runner.run(fits, cancel=cancel)
            for (repeat, model, arm), fit, outcome in zip(wanted, fits, outcomes, strict=True):
                repeat.votes[model, arm] = setup.votes(fit, outcome.predicted)
            for repeat in batch:
                done.append(repeat)
                yield tuple(done)

    def _apart(self, validation: xr.Dataset, stack: xr.Dataset) -> Samples:
        """The independent polygons to score, which are no neighbours of ours if that can be."""
        theirs, touching = independent_samples(validation, stack)
        protocol, notes = self._design.protocol, self._design.notes
        kept = protocol.less_touching(theirs.codes, np.ones(len(theirs), bool), touching)
        if not kept.all():
            notes.append(
                f"The independent polygons {listing(theirs.ids[~kept])} touch reviewed ones, and "
                "are not scored."
            )
        notes += protocol.leak(touching[kept].mean(), "independent")
        return theirs.take(kept)

    def _draw(self, cleaning: Cleaning, repeats: int) -> Iterator[Repeat]:
        """Draw each repeat from the seed and its number alone."""
        seed, count = self._design.protocol.seed, len(self.samples)
        halves = GroupHalves(repeats, seed=seed).split(
            None, self.samples.codes, self._design.groups
        )
        for number, (rows, _) in enumerate(halves):
            rng = np.random.default_rng([seed, number, 1])
            training = np.isin(np.arange(count), rows)
            arms = cleaning.arms(training, lots=rng.permutation(count))
            yield Repeat(
                training, self._design.clear_of(training), int(rng.integers(2**31)), arms, {}
            )


def _named(models: Sequence[ModelSpec]) -> dict[str, Any]:
    """Copy and name each model, numbering those of one kind."""
    names = [model_name(model) for model in models]
    numbered = [
        f"{name} {names[: place + 1].count(name)}" if names.count(name) > 1 else name
        for place, name in enumerate(names)
    ]
    return {name: make_estimator(one, seed=0) for name, one in zip(numbered, models, strict=True)}
