"""Are classes that overlap named once, and do real errors still show?

A real class is split in two at random, which makes an overlap without a wrong label. Systematic
errors are planted in one direction and in both, and are real in the two zones of Africa.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import refclean as rc
from benchmarks.harness import Options, Row
from benchmarks.inputs import africa, real_stack, simulated_stack
from refclean.stacks.stack import with_labels


def named(ranking):
    return [set(overlap.labels) for overlap in ranking.attrs["overlaps"]]


def labelled(stack):
    return stack["label"].to_series()[stack["n_pixels"].values > 0]


def split_rows(data, stack) -> Iterator[Row]:
    labels = labelled(stack)
    largest = labels.value_counts().index[0]
    half = labels[labels == largest].sample(frac=0.5, random_state=0).index
    review = rc.Review(with_labels(stack, dict.fromkeys(half, "twin")), None)
    ranking = review.suspects()
    found = [one for one in ranking.attrs["overlaps"] if "twin" in one.labels]
    blamed, usually = (
        (labels[of.index[:50]] == largest).sum() for of in (ranking, rc.rank_suspects(stack))
    )
    result = f"{blamed} of the first 50 suspects are of it, and {usually} without the split"
    ours = "not named"
    if found:
        overlap, apart = found[0], review.cleaned
        review.merge_classes(overlap.labels, into=largest)
        before, after = (
            rc.cross_validate(one, split="polygon").accuracy for one in (apart, review.cleaned)
        )
        ours = (
            f"named; promised {overlap.accuracy:.0%} to {overlap.merged_accuracy:.0%}, "
            f"cross-validated {before:.0%} to {after:.0%}"
        )
    yield Row("A class split at random", data, ours, "", result, "named", bool(found))


def error_rows(data, stack) -> Iterator[Row]:
    labels = labelled(stack)
    before = named(rc.rank_suspects(stack))
    yield Row(
        "As delivered", data, "; ".join(" + ".join(map(str, one)) for one in before) or "none"
    )
    one, other = labels.value_counts().index[:2]
    some = labels.sample(frac=0.3, random_state=0)
    for work, moves in ("one way", {one: other}), ("both ways", {one: other, other: one}):
        wrong = some.map(moves).dropna()
        ranking = rc.rank_suspects(with_labels(stack, wrong.to_dict()))
        new = [found for found in named(ranking) if found not in before and {one, other} <= found]
        hits = ranking.index[: len(wrong)].isin(wrong.index).mean()
        ours, result = "taken for overlap" if new else "no overlap", f"{hits:.0%} found"
        yield Row(f"30% mislabelled {work}", data, ours, "", result, "no overlap", not new)


def africa_row(options, zone) -> Row:
    """Two classes alone are never merged, so a third that is plainly different is added."""
    stack, truth = africa(options.data, zone)
    table = pd.DataFrame(stack["pixels"].values).add_prefix("b").assign(label=stack["label"].values)
    water = table[:100].drop(columns="label") + 3 * table.std(numeric_only=True)
    table = pd.concat([table, water.assign(label="water")], ignore_index=True).reset_index()
    ranking = rc.rank_suspects(rc.stack_from_table(table, polygon="index", label="label"))
    wrong = np.flatnonzero(stack["label"].values != truth.to_numpy())
    result = f"{ranking.index[: len(wrong)].isin(wrong).mean():.0%} found"
    ours = "taken for overlap" if named(ranking) else "no overlap"
    data = f"{zone} Africa and a simulated class"
    return Row("Real errors", data, ours, "", result, "no overlap", not named(ranking))


def run(options: Options) -> Iterator[Row]:
    stacks = {"simulated": simulated_stack(0.3)}
    if options.data:
        stacks |= {name: real_stack(options.data, name) for name in ("pines", "berlin_hymap")}
        yield from (africa_row(options, zone) for zone in ("eastern", "northern"))
    for data, stack in stacks.items():
        yield from split_rows(data, stack)
        yield from error_rows(data, stack)
