"""Merging and renaming classes: the form, a button for given classes, and the decision."""

from collections.abc import Iterable

from refclean.errors import OptionError
from refclean.reference.labels import Label
from refclean.widgets import markup
from refclean.widgets.decisions import Decision, button
from refclean.widgets.state import Screen

#: Each class to be merged is in a field whose name starts like this.
_CLASS = "class"


def form(state: Screen) -> str:
    ticks = "".join(
        f'<label><input type="checkbox" name="{_CLASS}{code}" '
        f'value="{markup.text(state.class_name(code))}">'
        f"<span>{state.class_tag(code)} <small>{size:,}</small></span></label>"
        for code, size in enumerate(state.class_sizes)
    )
    boxes = "".join(
        f'<label class="rc-field">{words}<input type="text" name="{name}" placeholder="{hint}" '
        'autocomplete="off"></label>'
        for words, name, hint in [
            ("New name", "into", "without one, a merged class is called A + B"),
            ("Reason", "reason", "optional"),
        ]
    )
    return (
        "<b>Merge or rename classes</b>"
        + markup.note(
            "Tick one class to rename it, or several to make them one. Your other decisions hold, "
            "and Undo takes this back."
        )
        + f'<div class="rc-ticks">{ticks}</div>{boxes}<div class="rc-form-buttons">'
        + button("merge", "Save", kind="rc-main")
        + '<button class="rc-button">Cancel</button></div>'
    )


def button_for(labels: Iterable[Label], reason: str) -> str:
    fields = {f"{_CLASS}{place}": str(label) for place, label in enumerate(labels)}
    return button("merge", "Merge them", reason=reason, **fields)


def merge(state: Screen, decision: Decision) -> None:
    """Without a new name, the old ones are joined by plus signs."""
    labels = [label for field, label in decision.fields.items() if field.startswith(_CLASS)]
    if not labels:
        raise OptionError("Tick at least one class.")
    before, name = state.classes, decision["into"] or " + ".join(labels)
    if labels == [name]:
        raise OptionError("Type the new name, or tick a second class to merge it with.")
    state.review.merge_classes(labels, into=name, reason=decision["reason"])
    if fewer := len(before) - len(state.classes):
        state.say(f"{fewer + 1} classes are now one, called {name}.")
    else:
        state.say(f"The class {labels[0]} is now called {name}.")
