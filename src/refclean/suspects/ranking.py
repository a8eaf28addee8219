"""The ranked list of polygons that an expert should check first."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from threading import Event, Lock
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from cachetools import LRUCache, cached

from refclean.core.digest import digest
from refclean.core.scheduling import one_blas_thread
from refclean.core.types import Floats, Indices, Mask
from refclean.errors import OptionError, listing
from refclean.models.fit import ABSENT
from refclean.models.kernels import check_cancel
from refclean.reference.labels import Label, as_label, label_codes
from refclean.stacks.digests import digest_of
from refclean.stacks.samples import Samples
from refclean.stacks.stack import column, positions, with_labels
from refclean.suspects.doubts import Doubts, find_doubts
from refclean.suspects.errors_left import count_errors
from refclean.suspects.evidence import describe
from refclean.suspects.exclusion import excluded
from refclean.suspects.overlaps import Overlap, overlaps
from refclean.suspects.posterior import Checks, Posterior
from refclean.validation.groups import polygon_groups
from refclean.validation.neighbours import centres


def rank_suspects(
    stack: xr.Dataset,
    *,
    seed: int = 0,
    trusted: object = (),
    flagged: object = (),
    relabelled: Mapping[Any, object] | None = None,
    exclude: Label | Iterable[Label] = (),
    group_by: str | None = None,
    probabilities: pd.DataFrame | None = None,
    cancel: Event | None = None,
) -> pd.DataFrame:
    """Rank the polygons by the chance that they are faulty, and say why.

    It judges each polygon by models trained on others, and learns from the checks which labels,
    kinds of ground and places go wrong. It only suggests: nothing is flagged. A second call on the
    same stack does not train again, and is quick.

    Parameters
    ----------
    stack
        Polygons without a label or without pixels are not ranked.
    seed
        The same seed gives the same ranking, whatever the number of threads.
    trusted, flagged, relabelled
        Ids of polygons that were checked and found right, ids of those found faulty, and new labels
        by id. None of them is listed. Name them here and leave them in the stack as delivered: they
        tell how many more errors to expect, and where.
    exclude
        Classes that are not under review, such as a heterogeneous background. The other polygons
        are still compared with them.
    group_by
        Your column that names each polygon's site, season or surveyor. A group that is darker or
        brighter as a whole is not blamed for it, and the checks show which groups go wrong.
    probabilities
        Your own model's, with a row for each polygon id and a column for each class. It must not
        have been trained on the polygon that it judges.
    cancel
        Setting this event stops the work with :class:`refclean.errors.Cancelled`.

    Returns
    -------
    pandas.DataFrame
        Indexed by polygon id, most suspect first.

        ``score``
            The estimated chance of a fault, from 0 to 1.
        ``label``, ``suggested_label``
            The class that it has, and the one that it looks most like. They are the same if no
            other fits better, or if the polygon is like no class.
        ``pattern``
            "inside another class", "on a boundary", "apart from its class", "cluster of several
            classes", "mixed" (its own pixels disagree), "like errors found", "overlapping
            classes", or "none".
        ``evidence``
            The reason, in a sentence.
        ``group``
            1, 2, ... for suspects that can be checked as one, and missing for the others.

        ``attrs["errors_left"]`` is an `ErrorsLeft`, and ``attrs["expected_errors"]`` its mean.
        ``attrs["overlaps"]`` has an `Overlap` for each set of classes that cannot be told apart.
    """
    return Ranking(
        stack, seed, trusted, flagged, relabelled or {}, exclude, group_by, probabilities, cancel
    ).table()


class Ranking:
    """What is believed of each polygon that has a label and pixels. See `rank_suspects`."""

    def __init__(
        self,
        stack: xr.Dataset,
        seed: int,
        trusted: object,
        flagged: object,
        relabelled: Mapping[Any, object],
        exclude: Label | Iterable[Label],
        group_by: str | None,
        probabilities: pd.DataFrame | None,
        cancel: Event | None,
    ) -> None:
        check_cancel(cancel)
        now = Samples.of(with_labels(stack, relabelled))
        place = positions(stack, now.ids)
        delivered = label_codes(stack["label"].values[place], now.classes)
        # A polygon that came without a label had no wrong one.
        self._samples = samples = replace(now, codes=np.where(delivered < 0, now.codes, delivered))

        def among(ids: object) -> Mask:
            return np.isin(place, positions(stack, ids))

        codes = np.where(among(flagged), ABSENT, now.codes)
        wrong = codes != samples.codes
        checked = wrong | among(trusted) | among(relabelled)
        self._checks = Checks(checked, wrong, ~checked & ~excluded(samples, exclude), codes)
        self._made_from = digest_of(stack)
        names = np.zeros(len(place)) if group_by is None else column(stack, group_by).iloc[place]
        sites = pd.factorize(names, use_na_sentinel=False)[0]
        # Classes that relabels added come last, and must not make the first stage run again.
        samples = replace(samples, classes=samples.classes[: samples.codes.max() + 1])
        opinion = None if probabilities is None else _opinion(probabilities, samples)
        where = [stack[name].values for name in ("x", "y", "scan")], stack.attrs["pixel_crs"]
        key = digest(self._made_from, samples.rows, samples.codes, where, sites, opinion, int(seed))
        with one_blas_thread():
            self._doubts = _doubts(key, stack, samples, sites, opinion, seed, cancel)
            self._posterior = Posterior(self._doubts, self._checks, seed)
            self.errors_left = count_errors(self._posterior, self._checks, seed)

    def table(self) -> pd.DataFrame:
        """The polygons that are still to be checked, most suspect first."""
        score = self._posterior.chance
        table = describe(self._samples, self._doubts, self._checks, score, self._rivals())
        table = table[self._checks.listed].sort_values("score", ascending=False, kind="stable")
        together = pd.factorize(table["group"].where(table["group"].duplicated(keep=False)))[0]
        table["group"] = pd.arrays.IntegerArray(together.astype(np.int64) + 1, together < 0)
        table.attrs = {
            "errors_left": self.errors_left,
            "expected_errors": self.errors_left.mean,
            "overlaps": self.overlaps(),
            "made_from": self._made_from,
        }
        return table

    def overlaps(self) -> tuple[Overlap, ...]:
        """The classes that cannot be told apart."""
        doubts, classes = self._doubts, self._samples.classes
        return tuple(overlaps(doubts.family, doubts.pixel_shares, doubts.codes, classes))

    def opinion(self) -> pd.DataFrame:
        """The probability that each polygon truly is of each class, whatever its own verdict.

        A polygon that is faulty for lying apart, as under shade, may well be of its class.
        """
        doubts, classes = self._doubts, list(self._samples.classes)
        other = (self._posterior.by_others * doubts.wrong / (doubts.wrong + doubts.apart))[:, None]
        table = other * self._rivals() + (1 - other) * np.eye(len(classes))[doubts.codes]
        return pd.DataFrame(table, self._samples.ids, pd.Index(classes, dtype=object))

    def _rivals(self) -> Floats:
        """Each class's chance if the label is wrong. Two checked look-alikes equal the models."""
        doubts, checks, count = self._doubts, self._checks, len(self._samples.classes)
        rivals = np.pad(doubts.rivals, ((0, 0), (0, count - doubts.rivals.shape[1])))
        seen = np.where(checks.checked, checks.codes, ABSENT)[doubts.similar]
        polygon, near = np.nonzero((seen != ABSENT) & (seen != doubts.codes[:, None]))
        np.add.at(rivals, (polygon, seen[polygon, near]), 1 / 2)
        return rivals / rivals.sum(axis=1, keepdims=True).clip(1e-300)


@cached(LRUCache(2), key=lambda key, *_: key, lock=Lock())
def _doubts(
    key: str,
    stack: xr.Dataset,
    samples: Samples,
    sites: Indices,
    opinion: Floats | None,
    seed: int,
    cancel: Event | None,
) -> Doubts:
    """Run the first stage, which no decision changes. ``key`` is the digest of all it reads."""
    # Neighbours may vouch for each other here: apart, they hid more errors than they showed.
    groups = polygon_groups(stack, samples, neighbours=False)
    return find_doubts(samples, groups, centres(stack, samples), sites, opinion, seed, cancel)


def _opinion(probabilities: pd.DataFrame, samples: Samples) -> Floats:
    """Line the user's probabilities up. A polygon whose id or label they lack gets a row of 0."""
    wanted = "probabilities must be a DataFrame with polygon ids as index and classes as columns"
    if not isinstance(probabilities, pd.DataFrame) or not probabilities.index.is_unique:
        raise OptionError(f"{wanted}, each id once.", option="probabilities")
    named = probabilities.rename(columns=lambda name: as_label(name, samples.classes))
    table = named.reindex(samples.ids, columns=list(samples.classes))
    values = table.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    known = ~np.isnan(values[np.arange(len(values)), samples.codes])
    if not known.any() or (values < 0).any() or (values > 1).any():
        raise OptionError(
            f"{wanted}, holding numbers from 0 to 1. It has the ids {listing(named.index, 3)} and "
            f"the columns {listing(named)}. The stack has the ids {listing(samples.ids, 3)} and "
            f"the classes {listing(samples.classes)}.",
            option="probabilities",
        )
    return np.nan_to_num(values) * known[:, None]
