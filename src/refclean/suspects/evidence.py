"""Doubts put into words: a pattern, a sentence, and the suspects to be checked together."""

import numpy as np
import pandas as pd

from refclean.core.types import Floats, Indices, Mask
from refclean.stacks.samples import Samples
from refclean.suspects.doubts import Doubts
from refclean.suspects.posterior import Checks
from refclean.validation.groups import linked
from refclean.validation.neighbours import alike

INSIDE = "inside another class"
BOUNDARY = "on a boundary"
CLUSTER = "apart from its class"
SHARED_CLUSTER = "cluster of several classes"
MIXED = "mixed"
LIKE_ERRORS = "like errors found"
OVERLAP = "overlapping classes"

#: The four of the paper's Table 3, and three that it lacks.
PATTERNS = (INSIDE, BOUNDARY, CLUSTER, SHARED_CLUSTER, MIXED, LIKE_ERRORS, OVERLAP)
NO_PATTERN = "none"

#: A polygon that looks like its class has a pattern only from this score, and a group likewise.
_SUSPECT = 0.1
#: Pixels disagree if two classes each have this share of them, with at least this discord. These
#: and the ratios below choose words and leave the order alone, so they were set by reading lists.
_PART, _DISCORD = 0.2, 0.45


def describe(
    samples: Samples, doubts: Doubts, checks: Checks, score: Floats, rivals: Floats
) -> pd.DataFrame:
    """Return every column of the ranking by polygon id.

    Polygons that belong together have the same ``group``, and every other has one of its own.
    """
    codes, classes = samples.codes, np.array(samples.classes, dtype=object)
    rows, prior = np.arange(len(codes)), doubts.chance
    looks, shares = (
        np.pad(of, ((0, 0), (0, len(classes) - of.shape[1]))).astype(float)
        for of in (doubts.looks, doubts.pixel_shares)
    )
    # Of the classes that it looks more like than its own, the likeliest; else of all the others.
    rival = (rivals + (looks > looks[rows, codes, None])).argmax(axis=1)
    second = (shares - np.eye(len(classes))[codes] * 2).argmax(axis=1)
    own_pixels, second_pixels = shares[rows, [codes, second]]
    split = (np.minimum(own_pixels, second_pixels) >= _PART) & (doubts.discord > _DISCORD)
    # Every class is a poor fit for a stray, so which one fits best is beside the point.
    stray = (doubts.island < 0) & (doubts.apart > 0.5)
    apart = (doubts.apart >= _SUSPECT) & (doubts.apart > doubts.wrong) | stray
    unlike = (looks[rows, rival] > looks[rows, codes]) & (score > prior / 4)
    family = np.r_[doubts.family, np.arange(len(doubts.family), len(classes))]
    excused = unlike & (family[rival] == family[codes])
    unlike &= ~excused
    split &= family[second] != family[codes]
    learnt = ~unlike & ~split & (score > 2 * prior) & checks.wrong.any()
    named = np.where(unlike | (second_pixels == 0), rival, second)
    near = np.count_nonzero(checks.codes[doubts.similar] == named[:, None], axis=1)
    inside = (looks[rows, rival] > 4 * looks[rows, codes]) & (2 * near >= doubts.similar.shape[1])

    group = _groups(doubts, rival, apart, unlike & ~apart & ~split & (score >= 0.5))
    company = np.bincount(group)[group]
    site = np.where(apart & (doubts.island >= 0), len(codes) + doubts.island, group)
    shared = pd.Series(codes).groupby(site).transform("nunique").to_numpy() > 1
    excused &= (score < _SUSPECT) | ~(learnt | split)
    pattern = np.select(
        [shared, apart, excused, (score < _SUSPECT) & ~unlike, learnt, split, company > 2, inside],
        [SHARED_CLUSTER, CLUSTER, OVERLAP, NO_PATTERN, LIKE_ERRORS, MIXED, CLUSTER, INSIDE],
        BOUNDARY,
    )
    class_sizes, checked, found = (
        np.bincount(codes[of], minlength=len(classes))
        for of in (rows, checks.checked, checks.wrong)
    )

    def sentence(i: int) -> str:
        own, other, similar = classes[codes[i]], classes[named[i]], doubts.similar[i]
        if apart[i]:
            mates = codes[site == site[i]]
            return _apart_sentence(own, classes[np.setdiff1d(mates, codes[i])], len(mates))
        if pattern[i] == OVERLAP:
            return f"Leans to {classes[rival[i]]}, which says little: the two classes overlap."
        if pattern[i] == LIKE_ERRORS:
            like = checks.wrong[similar].sum()
            return (
                f"Like errors found: {found[codes[i]]} of {checked[codes[i]]} checked {own} "
                "polygons were wrong"
                + f", and so were {like} of its {len(similar)} most similar" * bool(like)
                + ". Its pixels alone would not give it away."
            )
        if pattern[i] == MIXED:
            return (
                f"Its pixels disagree: {own_pixels[i]:.0%} look like {own} and "
                f"{second_pixels[i]:.0%} like {classes[second[i]]}. It may lie across an edge."
            )
        if share := shares[i, named[i]]:
            pixels = f"and {share:.0%}"
        else:
            pixels = "but none" if near[i] else "and none"
        facts = (
            f"{near[i]} of the {len(similar)} most similar polygons "
            f"{'is' if near[i] == 1 else 'are'} {other}, {pixels} of its pixels look like that "
            "class."
        )
        if class_sizes[codes[i]] == 1:
            return f"The only {own} polygon, so it cannot be compared with its class. {facts}"
        if pattern[i] == CLUSTER:
            return f"One of {company[i]} similar {own} polygons that look like {other}: {facts}"
        if pattern[i] == INSIDE:
            return f"Looks like {other}, not {own}: {facts}"
        return f"Between {own} and {other}: {facts}"

    evidence = np.full(len(codes), "Little speaks against its label.", dtype=object)
    told = np.flatnonzero(checks.listed & (pattern != NO_PATTERN))
    evidence[told] = [sentence(i) for i in told.tolist()]
    relabelled_near = (checks.wrong & (checks.codes >= 0))[doubts.similar].any(axis=1)
    suggests = unlike & ~apart | learnt & (score > 0.5) & (relabelled_near | ~apart)
    columns = {
        "score": score,
        "label": classes[codes],
        "suggested_label": classes[np.where(suggests, rival, codes)],
        "pattern": pattern,
        "evidence": evidence,
        "group": group,
    }
    return pd.DataFrame(columns, samples.ids)


def _apart_sentence(own: object, mates: np.ndarray, company: int) -> str:
    if company == 1:
        return (
            f"Unlike other {own} polygons, and unlike any class. Look for cloud, shade, mowing or "
            "a misplaced outline."
        )
    cluster = f"One of {company} polygons in a cluster far from the rest of {own}"
    if len(mates):
        others = ", ".join(map(str, mates))
        return f"{cluster}, shared with {others}. Look for one cause, such as cloud or shade."
    return f"{cluster}. It may be under cloud, shaded or mown, or a sound variant of the class."


def _groups(doubts: Doubts, rival: Indices, apart: Mask, mistaken: Mask) -> Indices:
    """Join those on one island, and close look-alikes with the same error."""
    codes, nearest = doubts.codes, doubts.similar[:, :3]
    first, second = pairs = np.array([np.indices(nearest.shape)[0].ravel(), nearest.ravel()])
    same_error = (codes[first] == codes[second]) & (rival[first] == rival[second])
    islanders = np.flatnonzero(apart & (doubts.island >= 0))
    # A class that is nearly at home on an island is not to be flagged along with the visitors.
    doubt = pd.Series(doubts.apart[islanders])
    strong = doubt > doubt.groupby(doubts.island[islanders]).transform("max") / 2
    parts = 2 * doubts.island[islanders] + strong.to_numpy()
    joined = mistaken[first] & mistaken[second] & same_error
    return linked(len(codes), pairs[:, joined], islanders[alike(parts)])
