"""Lay out, rank and retrain on a review's decisions. This module is slow to import."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from threading import Event, Lock

import numpy as np
import pandas as pd
import xarray as xr
from cachetools import LRUCache
from scipy.spatial import KDTree

from refclean.comparison.experiment import Experiment
from refclean.comparison.result import Comparison
from refclean.core.digest import digest
from refclean.core.types import Floats, Indices
from refclean.errors import OptionError, StackError
from refclean.mapping.model import Model
from refclean.models.fit import ABSENT
from refclean.models.registry import ModelSpec, make_estimator
from refclean.reference.labels import Label, label_codes, one_or_more
from refclean.review import agreement, results, spot_state, tables, trims
from refclean.review.log import Log
from refclean.review.spot_estimate import belief, spot_sample
from refclean.review.state import State
from refclean.stacks.cuts import pixel_centres
from refclean.stacks.digests import digest_of
from refclean.stacks.samples import Samples
from refclean.stacks.stack import positions, select
from refclean.suspects import exclusion
from refclean.suspects.embedding import embed
from refclean.suspects.errors_left import ErrorsLeft, measured
from refclean.suspects.ranking import Ranking
from refclean.suspects.trimming import Trimmer
from refclean.validation.protocol import Protocol

Classes = Label | Iterable[Label]

#: A flagged polygon follows so many of its neighbours into a new layout.
_FOLLOWED = 5


class Computing:
    """Keeps the latest experiments alive, so that their fits serve later decisions and rounds."""

    def __init__(self, log: Log) -> None:
        self._log, self._lock, self._trimming = log, Lock(), Lock()
        self._experiments: LRUCache[str, Experiment] = LRUCache(3)
        self._trimmers: LRUCache[str, Trimmer] = LRUCache(1)

    def layout(
        self,
        state: State,
        perplexity: float | None,
        exclude: Classes | None,
        refresh: bool,
        cancel: Event | None,
    ) -> xr.DataArray:
        """Return this round's layout if it still serves, or else go on from the latest one."""
        cleaned, rounds = tables.cleaned(state), results.layout_rounds(state)
        samples, used = Samples.of(cleaned), results.layout_settings(state)
        named = exclusion.named_classes(_excluded(state, exclude), samples.classes)
        settings = results.LayoutSettings(
            float(used.perplexity if perplexity is None else perplexity), sorted({*named}, key=str)
        )
        shown = samples.ids[~exclusion.excluded(samples, settings.exclude)]
        last = results.layout(state, rounds[-1]) if rounds else None
        placed = shown.isin([] if last is None else last.indexes["polygon"])
        is_alike = rounds[-1:] == [state.round] and results.settings_of(state) == settings
        if last is not None and is_alike and placed.all() and not refresh:
            return last
        layout = embed(
            cleaned,
            perplexity=settings.perplexity,
            exclude=settings.exclude,
            start=last if placed.any() else None,
            cancel=cancel,
        ).assign_attrs(exclude=settings.exclude, round=state.round)
        flagged = _flags_on(layout, state) if rounds[-1:] == [state.round] else None
        results.remember_layout(self._log, state, layout, flagged, settings)
        return layout

    def ranking(
        self,
        state: State,
        seed: int,
        exclude: Classes | None,
        group_by: str | None,
        probabilities: pd.DataFrame | None,
        cancel: Event | None,
    ) -> Ranking:
        table = tables.current(state)
        if isinstance(probabilities, pd.DataFrame) and state.legend.heirs:
            probabilities = state.legend.summed(probabilities)
        flagged, relabels = tables.changes(table)
        # The trimmed were faulty as delivered, and so point to others like them.
        faulty = flagged.union(tables.trims(state).index.difference(list(relabels)))
        return Ranking(
            state.stack.assign_attrs(classes=state.classes),
            seed,
            table.index[table["verdict"] == "keep"].difference(tables.earlier_keeps(state)),
            faulty,
            relabels,
            _excluded(state, exclude),
            group_by,
            probabilities,
            cancel,
        )

    def errors_left(self, state: State, ranked: Ranking, exclude: Classes | None) -> ErrorsLeft:
        """The spot check's count if there is one, and else the ranking's."""
        if not spot_state.counted_answers(state):
            return ranked.errors_left
        opinion = ranked.opinion()
        sample = spot_sample(state, opinion, opinion.index, state.classes)
        excluded = exclusion.named_classes(_excluded(state, exclude), state.classes)
        among = ~tables.labels(state)[opinion.index].isin(excluded).to_numpy()
        return measured(ranked.errors_left, sample.wrong_labels(among), sample.size)

    def suspects(self, state: State, ranked: Ranking, exclude: Classes | None) -> pd.DataFrame:
        ranking, earlier = ranked.table(), tables.earlier_keeps(state)
        ranking.attrs["errors_left"] = self.errors_left(state, ranked, exclude)
        again = ranking.index.intersection(earlier)
        ranking.loc[again, "evidence"] = "Kept on other imagery. " + ranking.loc[again, "evidence"]
        ranking.attrs["decisions"] = results.decisions_of(state)
        disputes = tables.disputes(state)
        return ranking if disputes.empty else agreement.disputes_first(ranking, disputes)

    def compare(
        self,
        state: State,
        model: ModelSpec | Sequence[ModelSpec],
        repeats: int | None,
        protocol: Protocol,
        validation: xr.Dataset | None,
        cancel: Event | None,
    ) -> Iterator[Comparison]:
        """Yield the comparison after each repeat, and record the last one."""
        models = list(model) if isinstance(model, list | tuple) else [model]
        validation = None if validation is None else state.legend.applied(validation)
        scored_on = None if validation is None else digest_of(validation)
        experiment = self._experiment(state, protocol, validation, scored_on)
        settings = [digest(protocol, scored_on, _parameters(one)) for one in models]
        cleaning = results.cleaning_of(state, experiment.samples)
        spot, answers = None, spot_state.answers_digest(state)
        if answers:
            opinion = self.ranking(state, protocol.seed, (), None, None, cancel).opinion()
            spot = spot_sample(state, opinion, cleaning.ids, cleaning.classes)
        for result in experiment.run(cleaning, models, repeats, cancel, spot):
            result.made_from, result.answers_digest = state.digest, answers
            result.settings = dict(zip(result.models, settings, strict=True))
            if result.repeats == result.planned:
                results.remember_scores(self._log, state, result)
            yield result

    def appeals(
        self, state: State, seed: int, cancel: Event | None
    ) -> tuple[Indices, Floats, Indices]:
        """The places that a spot check can draw, with the appeal and the kind of each."""
        opinion = self.ranking(state, seed, (), None, None, cancel).opinion()
        ids, classes = opinion.index, state.classes
        stakes = np.zeros((len(ids), len(classes) + 1))
        with suppress(StackError):  # What cannot be compared can still be checked.
            experiment = self._experiment(state, Protocol(seed))
            cleaning = results.cleaning_of(state, experiment.samples)
            if any(cleaning.counts.values()):
                cells = np.ix_(
                    ids.get_indexer(cleaning.ids), [*map(classes.index, cleaning.classes), -1]
                )
                stakes[cells] = experiment.stakes(cleaning, cancel)
        believed = belief(state, opinion, ids, classes)
        return positions(state.stack, ids), believed.appeal(stakes), believed.strata

    def propose_trim(self, state: State, places: Indices) -> xr.DataArray:
        """Judge the delivered pixels by the classes as they now stand."""
        with self._trimming:
            if state.digest not in self._trimmers:
                self._trimmers[state.digest] = Trimmer(Samples.of(state.stack))
            trimmer = self._trimmers[state.digest]
        ids, known = state.stack.indexes["polygon"], trimmer.samples.ids
        codes = label_codes(tables.labels(state)[known], state.classes)
        flagged = known.isin(tables.changes(tables.current(state))[0])
        classes = trimmer.classes(np.where(flagged, ABSENT, codes))
        rows, marks = [np.zeros(0, np.intp)], [np.zeros(0, bool)]
        for place, polygon in zip(places, known.get_indexer(ids[places]), strict=True):
            rows.append(own := state.present.pixels.rows_of(place))
            marks.append(np.zeros(len(own), bool))
            if polygon >= 0 and (looks := classes.get(codes[polygon])):
                others = [one for one in classes.values() if one is not looks]
                marks[-1] = trimmer.foreign(polygon, looks, others, pixel_centres(state.stack, own))
        return trims.marks(state, np.concatenate(rows), np.concatenate(marks))

    def median_model(
        self, state: State, comparison: Comparison, arm: str, model: str | None
    ) -> Model:
        if comparison.made_from != state.digest:
            raise OptionError(
                "The comparison is of other pixels or labels than this review's. "
                "Run review.compare() again."
            )
        estimator, labels, ids = comparison.median_estimator(arm, model=model)
        stack = select(state.stack, ids).assign_attrs(classes=state.classes)
        return Model.of(estimator, labels, stack)

    def _experiment(
        self,
        state: State,
        protocol: Protocol,
        validation: xr.Dataset | None = None,
        scored_on: str | None = None,
    ) -> Experiment:
        groups = results.groups_of(state, protocol.group_by)
        key = digest(state.digest, groups, protocol, scored_on)
        with self._lock:
            if key not in self._experiments:
                self._experiments[key] = Experiment(state.stack, protocol, validation)
            return self._experiments[key]


def _excluded(state: State, exclude: Classes | None) -> list[Label]:
    """The classes that are not under review, by default as in the latest layout."""
    if exclude is None:
        return results.layout_settings(state).exclude
    return [state.legend.named(name, state.classes) for name in one_or_more(exclude)]


def _flags_on(layout: xr.DataArray, state: State) -> pd.DataFrame | None:
    """Place on a new layout the flagged polygons that the round's last one showed."""
    last = results.layout(state, state.round, with_flags=True).to_pandas()
    new = layout.to_pandas()
    flagged = last.index.intersection(tables.changes(tables.current(state))[0])
    stayers = last.index.intersection(new.index)
    if flagged.empty or stayers.empty:
        return None
    ranks = np.arange(min(_FOLLOWED, len(stayers))) + 1
    near = KDTree(last.loc[stayers]).query(last.loc[flagged], ranks)[1]
    # The median, since a mean of neighbours that have drifted apart lies beside none of them.
    return pd.DataFrame(np.median(new.loc[stayers].to_numpy()[near], axis=1), flagged, new.columns)


def _parameters(model: ModelSpec) -> str:
    estimator = make_estimator(model, seed=0, n_jobs=1)
    return f"{type(estimator).__name__}{estimator.get_params()}"
