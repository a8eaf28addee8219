"""What the expert has already found out, in the form that the ranking learns from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Checks:
    """One value for each polygon.

    Errors that were found stay in the reckoning. Without them the survey would look flawless, and
    the errors that remain would seem far less likely than they are.

    Attributes
    ----------
    sure
        Its present label is right: it was kept or relabelled.
    flagged
        It is faulty, so no model learns from it.
    delivered
        The code of the label that it had before any relabelling.
    """

    sure: NDArray[np.bool_]
    flagged: NDArray[np.bool_]
    delivered: NDArray[np.intp]
