"""Merged and renamed classes: what each name that was ever used stands for now."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from refclean.errors import OptionError, choices
from refclean.reference.labels import Label, as_label, clean_label, one_or_more
from refclean.reference.legend import class_colours, colour_attrs, own_colours
from refclean.review.identity import folded
from refclean.stacks.stack import classes_of
from refclean.stacks.variables import label_variable, restored


@dataclass(frozen=True)
class Legend:
    """``heirs`` has the present class of each folded name that a merge has touched.

    A name is never given to other ground, so it does not matter whether a label was written before
    or after a merge, or by a reviewer who knew nothing of it.
    """

    heirs: dict[str, Label]

    @classmethod
    def of(cls, merges: Iterable[tuple[Sequence[Label], Label]]) -> Self:
        """Replay the classes that each merge joined, and the name that it gave them."""
        legend = cls({})
        for labels, into in merges:
            joined = {folded(legend.heir(label)) for label in (*labels, into)}
            names = joined | {name for name, heir in legend.heirs.items() if folded(heir) in joined}
            legend.heirs.update(dict.fromkeys(names, into))
        return legend

    def heir(self, label: Label) -> Label:
        return self.heirs.get(folded(label), label)

    def renamed(self, name: object) -> object:
        """Like `heir`, for a name as a user wrote it."""
        return self.heirs.get(folded(clean_label(name)), name)

    def named(self, name: object, classes: Sequence[Label]) -> Label:
        """The class that a user means, also by a name that it had earlier. It may be a new one."""
        return as_label(self.renamed(name), classes)

    def applied(self, stack: xr.Dataset) -> xr.Dataset:
        """Give a stack these classes. A merged class has the colour of one of its parts."""
        if not self.heirs:
            return stack
        stack = restored(stack)
        before = class_colours(classes_of(stack), own := own_colours(stack))
        now = {label: self.heir(label) for label in before}
        inherited = {str(now[label]): colour for label, colour in reversed(before.items())}
        kept = {str(label): colour for label, colour in before.items() if now[label] == label}
        labels = np.array([now.get(label) for label in stack["label"].values.tolist()], object)
        return stack.assign(label=label_variable(labels)).assign_attrs(
            classes=list(dict.fromkeys(now.values())), **colour_attrs(inherited | kept | own)
        )

    def summed(self, probabilities: pd.DataFrame) -> pd.DataFrame:
        """Add up the columns of the classes that were merged."""
        names = [*map(self.renamed, probabilities)]
        numbers = probabilities.apply(pd.to_numeric, errors="coerce").T
        sums = numbers.groupby(pd.Index(names, dtype=object), sort=False).sum(min_count=1).T
        return sums.mask(np.isclose(sums, 1), 1)

    def checked_merge(
        self, labels: object, into: object, classes: Sequence[Label]
    ) -> tuple[list[Label], Label]:
        """The present classes that a user wants joined, with ``into`` if it is one; their name."""
        parts = list(dict.fromkeys(self.named(name, classes) for name in one_or_more(labels)))
        if not parts:
            raise OptionError("Name at least one class to merge or rename.", option="labels")
        for part in parts:
            if part not in classes:
                raise OptionError(f"There is no class {part!r}. {choices(part, classes)}")
        spelt = folded(clean_label(into))  # A class may take its own name in another letter case.
        name = as_label(into, [c for c in classes if c not in parts or folded(c) != spelt])
        if (holder := self.heir(name)) != name and holder in classes and holder not in parts:
            raise OptionError(
                f"{name!r} is an earlier name of the class {holder!r}, and decisions may still use "
                "it. Choose another name.",
                option="into",
            )
        parts += [name] * (name in classes and name not in parts)
        if len(parts) == len(classes) > 1:
            raise OptionError("That would leave one class, and a classifier needs two.")
        return parts, name
