"""A map beside the truth."""

import holoviews as hv

from refclean.evaluation.assessment import Assessment
from refclean.plot.maps import class_map
from refclean.plot.style import in_columns


def truth_and_result(assessment: Assessment, *, size: int = 320, columns: int = 2) -> hv.Layout:
    """Draw the truth, the result and their difference, over the area that `assess` checked."""
    maps = {
        "Truth": assessment.truth,
        "Result": assessment.result,
        f"Difference: {assessment.overall:.1%} right": assessment.difference,
    }
    return in_columns(
        [class_map(one, title=title, size=size) for title, one in maps.items()], columns
    )
