"""The result of a comparison: its scores, its gains and what they amount to."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from refclean.comparison.arms import (
    ARMS,
    BEST,
    FLAGS_SOUND,
    INDEPENDENT,
    VALIDATION_TITLES,
    VALIDATIONS,
)
from refclean.comparison.gain import Differences, Gain
from refclean.comparison.repeats import Repeat
from refclean.comparison.scoring import Cell, Scorer
from refclean.comparison.verdict import Evidence, Outcome, basis, caveats, lost_classes
from refclean.core.display import counted, notebook_html, tagged
from refclean.errors import OptionError, StackError, choices
from refclean.models.fit import ABSENT
from refclean.reference.labels import Label
from refclean.validation.accuracy import MEASURES

#: A gain is precise when all the repeats would give it within this much kappa.
_PRECISION = 0.005


class Comparison:
    """Cleaning set against the original reference and against random removal.

    `Review.compare` makes one. Wherever ``model`` is left out, the first model is meant.

    Attributes
    ----------
    models, classes, validations
        The names along the dimensions of `scores`.
    repeats, planned
        How many repeats are in this result, and the most that there will be.
    spot_checks
        How many answers of a spot check correct the validation set ``"best"``.
    """

    def __init__(self, scorer: Scorer, repeats: Sequence[Repeat], planned: int) -> None:
        self._scorer, self._repeats, self._differences = scorer, repeats, dict[Cell, Differences]()
        self._setup = setup = scorer.setup
        self.spot_checks = scorer.spot.size if scorer.spot else 0
        self.cleaning, self.protocol = setup.cleaning, setup.design.protocol
        self.models, self.classes = list(setup.models), list(setup.classes)
        self.repeats, self.planned = len(repeats), planned
        self.validations = [*VALIDATIONS, *[INDEPENDENT] * bool(len(setup.independent))]
        # A review fills in the digests of its stack, its spot check and each model's settings.
        self.made_from, self.answers_digest, self.settings = "", "", dict[str, str]()

    @property
    def headline(self) -> str:
        """The validation set on which the verdict rests."""
        return INDEPENDENT if INDEPENDENT in self.validations else BEST

    @cached_property
    def scores(self) -> xr.Dataset:
        """Every measure in every repeat, from 0 to 1.

        ``kappa`` and ``accuracy`` lie along ``(model, repeat, arm, validation)``; ``f1``,
        ``users_accuracy`` and ``producers_accuracy`` have ``label`` too. NaN is undefined.
        """
        axes: dict[str, Any] = {
            "model": self.models,
            "repeat": range(self.repeats),
            "arm": list(ARMS),
            "validation": self.validations,
            "label": np.array(self.classes, dtype=object),
        }
        dims, shape = list(axes), [len(axis) for axis in axes.values()]
        tables = {}
        for score, names, along in (
            (self._scorer.accuracy, ("kappa", "accuracy"), dims[:-1]),
            (self._scorer.by_class, MEASURES, dims),
        ):
            cells = product(self.models, self._repeats, ARMS, self.validations)
            scores = (score(repeat, (m, arm, v)) for m, repeat, arm, v in cells)
            columns = zip(*([getattr(s, name) for name in names] for s in scores), strict=True)
            for name, column in zip(names, columns, strict=True):
                tables[name] = along, np.reshape(column, shape[: len(along)])
        return xr.Dataset(tables, axes)

    def gain(
        self, against: str = "random", validation: str | None = None, *, model: str | None = None
    ) -> Gain:
        """The cleaned arm's gain in kappa, with its 95% interval. By default, against true labels.

        Parameters
        ----------
        against
            ``"random"`` or ``"original"``.
        validation
            By default the `headline`. ``"best"``: the best-known labels, as a spot check corrects
            them. ``"unchanged"``: polygons neither flagged nor relabelled. ``"all"``: every
            polygon, as delivered. ``"own"``: what each arm left of its own set, which is the
            paper's protocol and flatters. ``"independent"``: the validation stack, if there is one.
        """
        _choose("arm to compare with", against, ("random", "original"))
        return self._over(self._cell(model, against, validation)).gain()

    def outcome(self, model: str | None = None) -> Outcome:
        """Which verdict it is for one model. Its ``value`` has the verdict's first words."""
        return self._evidence(self._cell(model, "cleaned", None)[0]).outcome

    @property
    def helped(self) -> bool:
        """Whether the verdict is that cleaning helped, for every model."""
        return all(self.outcome(model) is Outcome.HELPED for model in self.models)

    @property
    def settled(self) -> bool:
        """Whether the verdict's words will stand: further repeats are unlikely to change them."""
        if self.repeats == self.planned:
            return True
        return self._is_paired and all(
            self.outcome(model)
            is self._evidence(model, lambda found: found.prospect(-1)).outcome
            is self._evidence(model, lambda found: found.prospect(1)).outcome
            for model in self.models
        )

    @property
    def can_stop(self) -> bool:
        """Whether it is `settled`, with a gain within half a point of that of 50 repeats."""
        found = (self._over((model, "random", self.headline)) for model in self.models)
        precise = self._is_paired and all(one.drift() <= _PRECISION for one in found)
        return self.repeats == self.planned or (precise and self.settled)

    @property
    def finding(self) -> str:
        """The first part of the `verdict`: what was seen."""
        sentences = [self._evidence(model).sentence() for model in self.models]
        if len(sentences) > 1:
            sentences = [f"{m}: {text}" for m, text in zip(self.models, sentences, strict=True)]
        return " ".join([*sentences, *lost_classes(self.cleaning)])

    @property
    def basis(self) -> str:
        """The second part of the `verdict`: what it was scored on, and what that assumes."""
        if self.outcome() in (Outcome.NOTHING, Outcome.ONE_CLASS):
            return ""
        return basis(self.cleaning, self._scorer.spot, self.headline == INDEPENDENT)

    @property
    def verdict(self) -> str:
        """What the comparison shows, in plain words. Only a clear gain is said to have "helped"."""
        return f"{self.finding} {self.basis}".strip()

    @property
    def notes(self) -> list[str]:
        """What limits this result: classes that could not be judged, and leaks across the split."""
        f1 = [self._by_class((model, "cleaned", self.headline), "f1") for model in self.models]
        unscored = pd.DataFrame(f1).isna().all().to_numpy()
        design = self._setup.design
        leak = design.leak((repeat.training, repeat.test) for repeat in self._repeats)
        return [*design.notes, *caveats(self.cleaning, self.classes, unscored), *leak]

    def confusion(
        self, arm: str = "cleaned", validation: str | None = None, *, model: str | None = None
    ) -> pd.DataFrame:
        """The confusion matrix of the repeat whose kappa is the median.

        Rows are reference classes and columns predicted ones. Cells count polygons, each shared
        among the classes predicted for its pixels, or pixels under ``weighting="pixel"``.
        """
        cell = self._cell(model, _choose("arm", arm, ARMS), validation)
        return self._scorer.by_class(self._median_repeat(cell), cell).confusion()

    def median_estimator(
        self, arm: str = "cleaned", *, model: str | None = None
    ) -> tuple[Any, list[Label], pd.Index]:
        """The classifier behind `confusion`, the labels of its classes, and its training ids.

        `Review.median_model` makes a model of it that maps a cube.
        """
        cell = self._cell(model, _choose("arm", arm, ARMS), self.headline)
        repeat = self._median_repeat(cell)
        fit = replace(self._setup.fit(repeat, cell[0], arm), test=None)
        trained = repeat.training & (repeat.arms[arm] != ABSENT)
        labels = [self.classes[code] for code in np.unique(repeat.arms[arm][trained])]
        return self._setup.trainer.outcomes([fit])[0].estimator, labels, self.cleaning.ids[trained]

    def by_class(self, validation: str | None = None, *, model: str | None = None) -> pd.DataFrame:
        """Mean F1, user's and producer's accuracy of each class, for each arm."""
        model, _, validation = self._cell(model, "cleaned", validation)
        columns = {
            (name, arm): self._by_class((model, arm, validation), name)
            for name, arm in product(MEASURES, ARMS)
        }
        return pd.DataFrame(columns, index=pd.Index(self.classes, name="label"))

    def by_polygon(self, arm: str = "cleaned", *, model: str | None = None) -> pd.Series:
        """The share of each polygon's pixels that got its best-known class when it was held out.

        A polygon that was never scored, such as a flagged one, is left out.
        """
        cell, ids = self._cell(model, _choose("arm", arm, ARMS), BEST), self.cleaning.ids
        hits = [self._scorer.hits(repeat, cell)[: len(ids)] for repeat in self._repeats]
        return pd.DataFrame(hits, columns=ids).mean().dropna().rename("right")

    def summary(self, model: str | None = None) -> dict[str, Any]:
        """The headline figures of one model, as one row of `Review.history`."""
        model = self._cell(model, "cleaned", self.headline)[0]
        kappas = self._mean_kappas(model, self.headline)
        gain = self.gain("random", self.headline, model=model)
        sentences = self._evidence(model).sentence(), *lost_classes(self.cleaning)
        return {
            **self.cleaning.counts,
            **{f"kappa_{arm}": kappa for arm, kappa in kappas.items()},
            "gain": gain.mean,
            "low": gain.low,
            "high": gain.high,
            "gain_own": self.gain("random", "own", model=model).mean,
            "verdict": " ".join([*sentences, self.basis]).strip(),
            "repeats": self.repeats,
            "protocol": str(self.protocol),
            "validation": self.headline,
        }

    def __repr__(self) -> str:
        parts = [self._heading(), self._table().to_string(), self.verdict, *self.notes]
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        notes = [tagged(note, "p", "small") for note in (self._heading(), *self.notes)]
        return notebook_html(tagged(self.verdict, "p", "b"), self._table().to_html(), *notes)

    def _cell(self, model: str | None, arm: str, validation: str | None) -> Cell:
        model = _choose("model", model or self.models[0], self.models)
        return model, arm, _choose("validation set", validation or self.headline, self.validations)

    @property
    def _is_paired(self) -> bool:
        """Whether there are whole pairs of repeats, and enough of them to show a spread."""
        return self.repeats >= 4 and self.repeats % 2 == 0

    def _over(self, cell: Cell) -> Differences:
        if cell not in self._differences:
            self._differences[cell] = self._scorer.differences(self._repeats, cell)
        return self._differences[cell]

    def _kappas(self, cell: Cell) -> pd.Series:
        return pd.Series(self._scorer.kappas(self._repeats, cell))

    def _by_class(self, cell: Cell, measure: str) -> Any:
        scores = (self._scorer.by_class(repeat, cell) for repeat in self._repeats)
        return pd.DataFrame([getattr(score, measure) for score in scores]).mean().to_numpy()

    def _median_repeat(self, cell: Cell) -> Repeat:
        kappas = self._kappas(cell).dropna().sort_values(kind="stable")
        if kappas.empty:
            raise StackError(f"The {cell[1]} arm could not be scored on {cell[2]!r} in any repeat.")
        return self._repeats[kappas.index[(len(kappas) - 1) // 2]]

    def _mean_kappas(self, model: str, validation: str) -> dict[str, float]:
        return {arm: float(self._kappas((model, arm, validation)).mean()) for arm in ARMS}

    def _evidence(
        self, model: str, read: Callable[[Differences], Gain] = Differences.gain
    ) -> Evidence:
        flagged, trimmed = bool(self.cleaning.flagged.any()), bool(self.cleaning.trimmed.any())
        spot = self._scorer.spot
        unscored = (flagged and not (spot and spot.has_flagged)) or (trimmed and not spot)
        unknown = unscored and self.headline == BEST
        return Evidence(
            over_random=read(self._over((model, "random", self.headline))),
            over_original=read(self._over((model, "original", self.headline))),
            if_sound=read(self._over((model, "original", FLAGS_SOUND))) if unknown else None,
            flagged=flagged,
            relabelled=bool(self.cleaning.relabelled.any()),
            trimmed=trimmed,
        )

    def _heading(self) -> str:
        counts = self.cleaning.counts
        trimmed = f", {counts['trimmed']:,} trimmed" * bool(counts["trimmed"])
        return (
            f"{counted(counts['flagged'], 'polygon')} flagged, {counts['relabelled']:,} "
            f"relabelled{trimmed}. Mean kappa of {self.repeats} repeats on "
            f"{len(self.cleaning.ids):,} polygons, {self.protocol}."
        )

    def _table(self) -> pd.DataFrame:
        rows = {}
        for model in self.models:
            for validation in sorted(self.validations, key=lambda name: name != self.headline):
                kappas = self._mean_kappas(model, validation)
                rows[model, VALIDATION_TITLES[validation]] = {
                    **{arm: f"{kappa:.3f}" for arm, kappa in kappas.items()},
                    "gain over random": self.gain("random", validation, model=model).brief(),
                }
        table = pd.DataFrame.from_dict(rows, orient="index")
        return table[["original"]] if self.outcome() is Outcome.NOTHING else table


def _choose(kind: str, name: str, allowed: Sequence[str]) -> str:
    if name not in allowed:
        raise OptionError(f"This comparison has no {kind} {name!r}. {choices(name, allowed)}")
    return name
