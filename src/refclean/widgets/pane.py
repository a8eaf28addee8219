"""A piece of HTML that Python writes and whose buttons call Python."""

from collections.abc import Callable
from typing import Any, Self

import anywidget
import traitlets

from refclean.widgets import markup
from refclean.widgets.assets import asset
from refclean.widgets.runner import Runner


class Pane(anywidget.AnyWidget):
    """Shows ``html``. A click on ``markup.button(action, number)`` calls that action.

    So does a choice in a ``markup.menu`` of numbers that has a ``data-action``.

    Users' text goes into ``html`` through ``markup.text`` and in no other way.
    """

    _esm = asset("pane.js")
    html = traitlets.Unicode().tag(sync=True)
    #: Set while a replacement is being made. What is on show fades if that takes long.
    waiting = traitlets.Bool().tag(sync=True)

    def __init__(self, name: str, runner: Runner, **actions: Callable[[int], object]) -> None:
        super().__init__()
        self.add_class(f"rc-{name}")
        self._actions = actions
        self.on_msg(runner.act(self._receive))

    def show(self, html: str) -> Self:
        with self.hold_sync():
            self.html, self.waiting = html, False
        return self

    def enlarge(self, html: str) -> None:
        """Show something over the whole page, until it is clicked."""
        self.send({"html": html + markup.note("Click or press Esc to close.")})

    def ask(self, html: str) -> None:
        """Show a form that has the keyboard until it is cancelled, or its decision is saved."""
        self.send({"html": f'<form method="dialog">{html}<p role="alert"></p></form>'})

    def _receive(self, _: object, message: dict[str, Any], buffers: object) -> None:
        self._actions[message["action"]](int(message["value"]))
