"""What a review warns of: decisions that no longer count as they did, and disputes."""

from refclean.core.findings import note
from refclean.errors import listing
from refclean.review import tables
from refclean.review.state import CLASS_GONE, GONE, LABEL_CHANGED, OTHER_PIXELS, State

_SET_ASIDE = {
    GONE: "Decisions on polygons that were redrawn or are not in this stack",
    LABEL_CHANGED: "Decisions on polygons whose label has changed since, which are undecided again",
    CLASS_GONE: "Relabels to a class that the layer no longer has, which are undecided again",
    OTHER_PIXELS: "Trims of polygons that have other pixels now",
}
_BY_ID = (
    " If the outlines were only redrawn, a review in a new file can take the decisions over by id, "
    "with review.carry_over(this file)."
)


def note_changes(state: State, since: int = 0) -> None:
    """Say which decisions from that entry on no longer count as they did."""
    news = {entry.uid for entry in state.entries[since:]}
    for cause, which in _SET_ASIDE.items():
        keys = [key for key, e, why in state.set_aside if why == cause and e.uid in news]
        if ids := [*map(state.id_of, dict.fromkeys(keys))]:
            ids_hold = cause == GONE and bool({*ids} & {*state.stack.indexes["polygon"]})
            note(
                f"{which}: {len(ids)} ({listing(ids, most=5)}). They stay in the file and are "
                "not applied.",
                fix="review.orphans lists them." + _BY_ID * ids_hold,
            )
    if keys := [key for key in state.earlier_keeps if state.decided[key].uid in news]:
        note(
            f"This is new imagery. Polygons that were kept on the earlier one: {len(keys)} "
            f"({listing(map(state.id_of, keys), most=5)}). They are among the suspects again, "
            "for a new look. Flags and relabels still apply.",
            fix="review.earlier_keeps lists the polygons.",
        )


def note_disputes(state: State) -> None:
    if len(ids := tables.disputes(state).index.unique()):
        note(
            f"Polygons in dispute, which count as undecided: {len(ids)} ({listing(ids, most=5)}).",
            fix="review.disputes lists them, and they head the workbench's queue.",
        )
