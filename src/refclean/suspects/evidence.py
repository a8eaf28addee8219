"""Doubts put into words: a pattern, a sentence, and the suspects to be checked together."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from refclean.data.samples import Samples
from refclean.suspects.clusters import link
from refclean.suspects.doubts import Doubts

INSIDE = "inside another class"
BOUNDARY = "on a boundary"
CLUSTER = "apart from its class"
SHARED_CLUSTER = "cluster of several classes"
MIXED = "mixed"

#: The four of the paper's Table 3, and one for a polygon whose own pixels disagree.
PATTERNS = (INSIDE, BOUNDARY, CLUSTER, SHARED_CLUSTER, MIXED)
NO_PATTERN = "none"

#: A polygon that looks like its class has a pattern only from this score, and a group likewise.
_SUSPECT = 0.1


def describe(samples: Samples, doubts: Doubts) -> pd.DataFrame:
    """Return ``label``, ``suggested_label``, ``pattern``, ``evidence`` and ``group`` by polygon id.

    Polygons that belong together have the same ``group``; every other has one of its own.
    """
    codes, classes = samples.codes, np.array(samples.classes, dtype=object)
    apart = (doubts.apart >= _SUSPECT) & (doubts.apart > doubts.wrong)
    unlike = doubts.rival_looks > doubts.own_looks
    own_pixels, rival_pixels, second_pixels = doubts.pixel_shares[
        np.arange(len(codes)), [codes, doubts.rival, doubts.runner_up]
    ]
    split = (np.minimum(own_pixels, second_pixels) >= 0.2) & (doubts.discord > 0.45)
    alike = np.count_nonzero(codes[doubts.similar] == doubts.rival[:, None], axis=1)
    inside = (doubts.rival_looks > 4 * doubts.own_looks) & (2 * alike >= doubts.similar.shape[1])

    group = _groups(doubts, codes, apart, unlike & ~apart & ~split & (doubts.wrong >= 0.5))
    company = np.bincount(group)[group]
    by_group = pd.Series(codes).groupby(group)
    shared = by_group.transform("nunique").to_numpy() > 1
    pattern = np.select(
        [shared, apart, (doubts.score < _SUSPECT) & ~unlike, split, company > 1, inside],
        [SHARED_CLUSTER, CLUSTER, NO_PATTERN, MIXED, CLUSTER, INSIDE],
        BOUNDARY,
    )
    class_sizes = np.bincount(codes)

    def sentence(i: int) -> str:
        own, rival = classes[codes[i]], classes[doubts.rival[i]]
        if apart[i]:
            mates = classes[np.unique(codes[group == group[i]])]
            return _apart_sentence(own, [mate for mate in mates if mate != own], company[i])
        if pattern[i] == NO_PATTERN:
            return "Nothing speaks against its label."
        if pattern[i] == MIXED:
            return (
                f"Its pixels disagree: {own_pixels[i]:.0%} look like {own} and "
                f"{second_pixels[i]:.0%} like {classes[doubts.runner_up[i]]}. "
                "It may lie across an edge."
            )
        facts = (
            f"{alike[i]} of the {doubts.similar.shape[1]} most similar polygons "
            f"{'is' if alike[i] == 1 else 'are'} {rival}, and {rival_pixels[i]:.0%} of its "
            "pixels look like that class."
        )
        if class_sizes[codes[i]] == 1:
            return f"The only {own} polygon, so it cannot be compared with its class. {facts}"
        if pattern[i] == CLUSTER:
            return f"One of {company[i]} similar {own} polygons that look like {rival}: {facts}"
        if pattern[i] == INSIDE:
            return f"Looks like {rival}, not {own}: {facts}"
        return f"Between {own} and {rival}: {facts}"

    return pd.DataFrame(
        {
            "label": classes[codes],
            "suggested_label": classes[np.where(unlike & ~apart, doubts.rival, codes)],
            "pattern": pattern,
            "evidence": [sentence(i) for i in range(len(codes))],
            "group": group,
        },
        index=samples.ids,
    )


def _apart_sentence(own: object, mates: list[object], company: int) -> str:
    if company == 1:
        return f"Unlike other {own} polygons. Look for shade, cloud, mowing or a misplaced outline."
    cluster = f"One of {company} polygons in a cluster far from the rest of {own}"
    if mates:
        others = ", ".join(map(str, mates))
        return f"{cluster}, shared with {others}. Look for one cause, such as shade or mowing."
    return f"{cluster}. It may be shaded or mown, or a sound variant of the class."


def _groups(
    doubts: Doubts, codes: NDArray[np.intp], apart: NDArray[np.bool_], mistaken: NDArray[np.bool_]
) -> NDArray[np.intp]:
    """Join those that lie apart together, and close look-alikes that were given the same slip."""
    first = np.repeat(np.arange(len(codes)), doubts.similar[:, :3].shape[1])
    second = doubts.similar[:, :3].ravel()
    same_slip = (codes[first] == codes[second]) & (doubts.rival[first] == doubts.rival[second])
    joined = (mistaken[first] & mistaken[second] & same_slip) | (apart[first] & apart[second])
    islanders = np.flatnonzero(apart & (doubts.island >= 0))
    _, leader, island = np.unique(doubts.island[islanders], return_index=True, return_inverse=True)
    return link(
        len(codes),
        np.r_[first[joined], islanders],
        np.r_[second[joined], islanders[leader[island]]],
    )
