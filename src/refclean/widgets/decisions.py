"""How a decision gets from the screen into the review: whole, and once or not at all.

Python makes an *offer*: these polygons, at this revision of the review. The page sends that back
with the button that was pressed and what its menus and text box held. A decision whose offer no
longer stands is refused, and the page says so.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import anywidget
import numpy as np
import traitlets
from numpy.typing import ArrayLike

from refclean.core.types import Indices
from refclean.errors import OptionError
from refclean.widgets import markup
from refclean.widgets.assets import asset
from refclean.widgets.runner import Runner, describe


@dataclass(frozen=True)
class Decision:
    """The polygons that were on screen, and the text of each of the bar's fields by its name."""

    rows: Indices
    fields: Mapping[str, str] = field(default_factory=dict)

    def __getitem__(self, name: str) -> str:
        return self.fields.get(name, "").strip()


class DecisionBar(anywidget.AnyWidget):
    """Shows ``html``, and takes the decisions of every `button` in its workbench.

    What is typed or chosen in a named field of ``html`` stays with the polygons that it was
    meant for, unless the field has ``data-sticky``. A button in the form of a `Pane.ask` sends
    that form's fields instead.

    Parameters
    ----------
    memory
        A name. A later bar with the same name starts with what was typed and chosen in this one.
    **actions
        What each button does with its `Decision`. An error refuses it.
    """

    _esm = asset("decisions.js")
    html = traitlets.Unicode().tag(sync=True)
    memory = traitlets.Unicode().tag(sync=True)
    offered = traitlets.Dict().tag(sync=True)
    #: The ``id`` of the latest message, and why it was ``refused``, if it was.
    answer = traitlets.Dict().tag(sync=True)

    def __init__(
        self, runner: Runner, memory: str = "", **actions: Callable[[Decision], object]
    ) -> None:
        super().__init__(memory=memory)
        self.add_class("rc-decide")
        self.actions = actions
        self._number, self._about = 0, (b"", -1)
        self._refusals: dict[str, str] = {}
        self.offer([], -1, drawn=False, off={}, presets={})
        self.on_msg(runner.act(self._receive))

    def offer(
        self,
        rows: ArrayLike,
        revision: int,
        *,
        drawn: bool,
        off: Mapping[str, str],
        presets: Mapping[str, str],
    ) -> None:
        """Say what a decision would be about.

        Parameters
        ----------
        drawn
            Whether the panels show these polygons yet. Until then the page decides nothing.
        off
            The actions that cannot be taken, each with the reason.
        presets
            What fields hold until the user changes them.
        """
        about = np.asarray(rows, "<i4").tobytes(), revision
        # Leaving some polygons and coming back to them makes another offer.
        self._number, self._about = self._number + (about != self._about), about
        self.offered = {
            "number": self._number,
            "rows": about[0],
            "drawn": drawn,
            "off": dict(off),
            "presets": dict(presets),
        }

    def _receive(self, _: object, message: dict[str, Any], buffers: list[memoryview]) -> None:
        # The page sends a message again until it is answered.
        with self.hold_sync():
            if message["id"] not in self._refusals:
                self._refusals[message["id"]] = self._apply(message, bytes(buffers[0]))
            self.answer = {"id": message["id"], "refused": self._refusals[message["id"]]}

    def _apply(self, message: dict[str, Any], rows: bytes) -> str:
        try:
            if (message["offer"], rows) != (self._number, self.offered["rows"]):
                raise OptionError("The screen had changed by then. Look again, and decide again.")
            decision = Decision(np.frombuffer(rows, "<i4").astype(np.intp), message["fields"])
            self.actions[message["action"]](decision)
        except Exception as error:
            return describe(error)
        return ""


def button(
    action: str, name: str, *, key: str = "", tip: str = "", kind: str = "", **fields: str
) -> str:
    """A button that decides. ``name`` is HTML, and ``fields`` stand in for those of the bar."""
    data = "".join(f' data-field-{one}="{markup.text(value)}"' for one, value in fields.items())
    tip = " ".join(filter(None, [tip, key and f"Key: {key.upper()}"]))
    return (
        f'<button class="rc-button {kind}" data-decide="{action}" data-key="{key}" '
        f'title="{markup.text(tip)}"{data}>{name}</button>'
    )


def class_menu(classes: Iterable[object], title: str) -> str:
    """The field ``label``, which holds the name of a class or nothing."""
    options = [("choose a class", ""), *((str(label), str(label)) for label in classes)]
    return markup.menu(options, f'name="label" aria-label="{title}"')


def steps_off(can_undo: bool, can_redo: bool) -> dict[str, str]:
    """Which of `UNDO_AND_REDO` an offer has ``off``."""
    possible = {"undo": can_undo, "redo": can_redo}
    return {step: f"There is nothing to {step}." for step in possible if not possible[step]}


UNDO_AND_REDO = button(
    "undo", "Undo", key="u", tip="Take the last decision back.", kind="rc-undo"
) + button("redo", "Redo", key="y", tip="Make that decision again.")
