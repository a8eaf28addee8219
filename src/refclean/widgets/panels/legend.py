"""The key to the plot's colours and markers, from which classes are hidden, merged and renamed."""

import numpy as np

from refclean.core.display import counted
from refclean.widgets import markup, merging
from refclean.widgets.colouring import Colouring
from refclean.widgets.pane import Pane
from refclean.widgets.state import GREY, Screen


class Legend:
    def __init__(self, state: Screen) -> None:
        self._state = state
        self._other: Colouring | None = None
        self.widget = Pane(
            "legend",
            state.runner,
            toggle=self._toggle,
            all=self._toggle_all,
            merge=self._offer_merge,
        )
        state.on("hidden", call=self._draw)

    def show(self, other: Colouring | None) -> None:
        """Explain a colouring by something ``other`` than class, or else the classes' colours."""
        self._other = other
        self._draw()

    def _toggle(self, code: int) -> None:
        self._state.hide(self._state.hidden ^ {code})

    def _toggle_all(self, _: int) -> None:
        self._state.hide(set() if self._state.hidden else set(range(len(self._state.classes))))

    def _offer_merge(self, _: int) -> None:
        self.widget.ask(merging.form(self._state))

    def _draw(self) -> None:
        state, sizes = self._state, self._state.class_sizes
        classes = [
            markup.button(
                "toggle",
                code,
                markup.text(state.class_name(code)) if self._other else state.class_tag(code),
                kind="rc-hidden" if code in state.hidden else "",
                title=f"{counted(sizes[code], 'polygon')}. Click to hide or show.",
            )
            for code in np.flatnonzero(sizes).tolist()
        ]
        every = markup.button("all", 0, "show all" if state.hidden else "hide all", kind="rc-link")
        merge = markup.button("merge", 0, "merge or rename…", kind="rc-link")
        self.widget.show(_key(self._other) + every + merge + "".join(classes))


def _key(colours: Colouring | None) -> str:
    if colours is None:
        return ""
    names = [markup.text(name) for name in colours.names]
    if colours.ramp:
        ramp = f"linear-gradient(to right,{','.join(colours.palette)})"
        entries = [f'{names[0]}<i class="rc-ramp" style="background:{ramp}"></i>{names[1]}']
    else:
        entries = [markup.swatch(c) + name for c, name in zip(colours.palette, names, strict=True)]
    if (colours.shades < 0).any():
        entries.append(markup.swatch(GREY) + ("none" if colours.ramp else "other or none"))
    return f'<p class="rc-key">{"".join(f"<span>{entry}</span>" for entry in entries)}</p>'
