"""Run the repeats of a comparison, and remember each fit so that none is made twice."""

import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import product
from threading import Event, Lock

import numpy as np
import pandas as pd
import xarray as xr
from cachetools import LRUCache
from dask.base import tokenize
from numpy.typing import NDArray

from refclean.data.band_coords import band_positions
from refclean.data.labels import Label, as_label
from refclean.data.samples import Samples
from refclean.errors import Cancelled, OptionError, StackError
from refclean.evaluation.accuracy import Accuracy
from refclean.evaluation.arms import ABSENT, INDEPENDENT, Cleaning, Codes, Mask, only
from refclean.evaluation.comparison import Comparison
from refclean.evaluation.ledger import Ledger
from refclean.evaluation.protocol import Protocol
from refclean.evaluation.splits import Splitter
from refclean.models.registry import ModelSpec, make_estimator, model_name
from refclean.models.trainer import Trainer

CACHE_BYTES = 256 * 2**20

Prediction = NDArray[np.integer]


class Scored:
    """Polygons thinned to the pixel cap, and the weight that each pixel left has in a score."""

    def __init__(self, whole: Samples, protocol: Protocol) -> None:
        self.samples = whole.capped(protocol.max_pixels, seed=protocol.seed)
        self.owner = self.samples.owner
        polygon_weights = whole.sizes if protocol.weighting == "pixel" else 1
        self.weights = (polygon_weights / self.samples.sizes)[self.owner]


class Experiment:
    """One stack under one protocol. Splits and bins never depend on the decisions."""

    def __init__(
        self, stack: xr.Dataset, protocol: Protocol, validation: xr.Dataset | None = None
    ) -> None:
        whole = Samples.of(stack)
        if len(np.unique(whole.codes)) < 2:
            raise StackError("A comparison needs polygons of at least two classes, with pixels.")
        self.protocol, self.validation = protocol, validation
        self._splitter = Splitter(
            stack, whole, block_size=protocol.block_size, group_by=protocol.group_by
        )
        self._own = Scored(whole, protocol)
        self.samples = self._own.samples
        self._values = self.samples.values
        self._independent = None
        if validation is not None:
            self._independent = Scored(_independent_samples(validation, stack), protocol)
            self._values = np.concatenate([self._values, self._independent.samples.values])
        self._lock = Lock()
        self._trainers: LRUCache[str, Trainer] = LRUCache(4)
        self._predictions: LRUCache[Hashable, Prediction] = LRUCache(
            CACHE_BYTES, getsizeof=lambda codes: min(codes.nbytes, CACHE_BYTES)
        )

    def run(
        self,
        cleaning: Cleaning,
        models: Sequence[ModelSpec],
        repeats: int,
        cancel: Event | None = None,
    ) -> Iterator[Comparison]:
        """Yield the comparison so far after each repeat. The last one is the whole."""
        if repeats < 1 or not models:
            raise OptionError("A comparison needs at least one model and one repeat.")
        if not (cleaning.cleaned != ABSENT).any():
            raise StackError("Every polygon is flagged, so nothing is left to train on.")
        trainers = {name: self._trainer(model) for name, model in _named(models).items()}
        classes, independent_codes = self._independent_codes(cleaning.classes)
        ledger = Ledger((), {}, ())
        for repeat in range(repeats):
            rng = np.random.default_rng([self.protocol.seed, repeat])
            training = self._splitter.training_half(rng)
            arms = cleaning.arms(training, lots=rng.permutation(len(training)))
            seed = int(rng.integers(2**31))
            results = []
            for (name, (key, trainer)), (arm, codes) in product(trainers.items(), arms.items()):
                if cancel is not None and cancel.is_set():
                    raise Cancelled
                taught = only(codes, training)
                if (taught == ABSENT).all():
                    continue
                predicted = self._remembered(
                    (key, repeat, hashlib.blake2b(taught.tobytes()).digest()),
                    partial(self._predict, trainer, taught, training, seed, cancel),
                )
                references = cleaning.validations(codes)
                scores = self._score(predicted, training, references, independent_codes, classes)
                results += [((name, arm, score[0]), *score[1:]) for score in scores]
            ledger = ledger.with_repeat(results, self._splitter.touching_share(training))
            yield Comparison(ledger, cleaning, list(trainers), classes, repeats, self.protocol)

    def _trainer(self, model: ModelSpec) -> tuple[str, Trainer]:
        key = tokenize(make_estimator(model, seed=0, n_jobs=1))
        with self._lock:
            if key not in self._trainers:
                self._trainers[key] = Trainer(model, self._values)
            return key, self._trainers[key]

    def _remembered(self, key: Hashable, predict: Callable[[], Prediction]) -> Prediction:
        with self._lock:
            predicted = self._predictions.get(key)
        if predicted is None:
            predicted = predict()
            with self._lock:
                self._predictions[key] = predicted
        return predicted

    def _independent_codes(self, classes: Sequence[Label]) -> tuple[list[Label], Codes | None]:
        """Code the independent polygons by our classes, adding any that only they have."""
        if self._independent is None:
            return list(classes), None
        samples = self._independent.samples
        theirs = [as_label(label, classes) for label in samples.classes]
        joined = list(dict.fromkeys([*classes, *theirs]))
        return joined, np.array([joined.index(label) for label in theirs])[samples.codes]

    def _predict(
        self, trainer: Trainer, taught: Codes, training: Mask, seed: int, cancel: Event | None
    ) -> Prediction:
        """Predict the validation half's pixels and then the independent ones."""
        owner = self._own.owner
        rows = np.flatnonzero(taught[owner] != ABSENT)
        unseen = np.r_[np.flatnonzero(~training[owner]), len(owner) : len(self._values)]
        predicted = trainer.fit_predict(rows, taught[owner[rows]], unseen, seed=seed, cancel=cancel)
        return predicted.astype(np.min_scalar_type(predicted.max()))

    def _score(
        self,
        predicted: Prediction,
        training: Mask,
        references: dict[str, Codes],
        independent_codes: Codes | None,
        classes: Sequence[Label],
    ) -> Iterator[tuple[str, Accuracy, NDArray[np.intp], int]]:
        """Yield each validation set's accuracy, the unit of each pixel and the number of units."""
        held_out = ~training[self._own.owner]
        owner, weights = self._own.owner[held_out], self._own.weights[held_out]
        on_half, on_independent = np.split(predicted, [len(owner)])
        for validation, codes in references.items():
            used = codes[owner] != ABSENT
            accuracy = Accuracy(codes[owner[used]], on_half[used], weights[used], len(classes))
            yield validation, accuracy, self._splitter.unit[owner[used]], self._splitter.n_units
        if self._independent is not None and independent_codes is not None:
            owner, weights = self._independent.owner, self._independent.weights
            accuracy = Accuracy(independent_codes[owner], on_independent, weights, len(classes))
            yield INDEPENDENT, accuracy, owner, len(independent_codes)


def _named(models: Sequence[ModelSpec]) -> dict[str, ModelSpec]:
    """Name each model, numbering those of one kind."""
    names = [model_name(model) for model in models]
    return {
        f"{name} {names[: place + 1].count(name)}" if names.count(name) > 1 else name: model
        for place, (name, model) in enumerate(zip(names, models, strict=True))
    }


def _independent_samples(validation: xr.Dataset, stack: xr.Dataset) -> Samples:
    """Put a validation stack in the training stack's bands, and refuse one that overlaps it."""
    validation = validation.isel(band=band_positions(validation, stack["band"]))

    def pixels(of: xr.Dataset) -> tuple[Samples, pd.MultiIndex]:
        samples = Samples.of(of)
        x, y = of["x"].values[samples.rows], of["y"].values[samples.rows]
        return samples, pd.MultiIndex.from_arrays([x, y, samples.values[:, 0]]).dropna()

    samples, theirs = pixels(validation)
    shared = theirs.isin(pixels(stack)[1]).sum()
    if shared:
        raise StackError(
            f"The validation stack is not independent: {shared} of its pixels are also in the "
            "reviewed stack. Take the overlapping polygons out of one of them with rc.select."
        )
    return samples
