"""The keyboard, while the focus is inside the workbench."""

from collections.abc import Callable, Mapping
from typing import Any

import anywidget

from refclean.widgets.assets import asset
from refclean.widgets.runner import Runner


class Keys(anywidget.AnyWidget):
    """Calls the action bound to a key, named as the browser names it but in lower case.

    Being in every workbench exactly once, it also brings the style sheet.
    """

    _esm = asset("keys.js")
    _css = asset("workbench.css")

    def __init__(self, runner: Runner, bindings: Mapping[str, Callable[[], object]]) -> None:
        super().__init__()
        self.add_class("rc-keys")
        self._bindings = bindings
        self.on_msg(runner.guard(self._receive))

    def _receive(self, _: object, message: dict[str, Any], buffers: object) -> None:
        if action := self._bindings.get(message["key"]):
            action()
