"""The t-SNE plot, with its colours, its legend and the layouts of each round."""

from collections.abc import Callable, Iterable
from threading import Event

import numpy as np
import xarray as xr

from refclean.reference.labels import Label
from refclean.suspects.embedding import warm_up
from refclean.widgets import markup
from refclean.widgets.bridge import Bridge
from refclean.widgets.colouring import Scheme, colouring, schemes
from refclean.widgets.pane import Pane
from refclean.widgets.panels.legend import Legend
from refclean.widgets.points import Points, bare_plot, show_span
from refclean.widgets.state import NO_CLASS, Screen, Verdict

_THIS_ROUND = 0
_PERPLEXITIES = (5, 10, 20, 30, 50, 100, 200, 500)


class ScatterPanel:
    """Shows the layout of this round, or of an earlier one with the verdicts as it ended."""

    def __init__(
        self,
        state: Screen,
        perplexity: float | None,
        exclude: Label | Iterable[Label] | None,
        scheme: Scheme,
    ) -> None:
        self._state, runner = state, state.runner
        self._round = state.review.round
        self._busy = False
        self._filling_menus = False
        self._excluded: list[Label] = []
        self._after_first: list[Callable[[], object]] = []
        self.plot = bare_plot(toolbar_location="left")
        self.points = Points(state, self.plot, "layout")
        self.bridge = Bridge(self.plot, runner)
        self.legend = Legend(state)
        self.caption = Pane("caption", runner)

        self.colour = markup.dropdown(runner, "", schemes(state), self._paint, value=scheme)
        self.colour.add_class("rc-colour")
        self.rounds = markup.dropdown(runner, "", [], self._choose_round).add_class("rc-rounds")
        self.rounds.layout.display = "none"
        self.perplexity = markup.dropdown(runner, "", [], self._choose_perplexity)
        self.perplexity.add_class("rc-perplexity")
        self.again = markup.push_button(
            runner,
            "Lay out again",
            lambda: self._lay_out(refresh=True),
            "Lay out without the flagged polygons. Clusters stay where they are.",
        )
        self.widget = markup.card(
            "scatter",
            "t-SNE",
            [self.colour, self.perplexity],
            markup.row(self.caption, self.rounds, self.again, kind="under-head"),
            self.bridge,
            self.legend.widget,
        )
        state.on("decisions", call=self._follow_review)
        state.on("ranking", call=self._paint)
        state.on("layout", "hidden", call=self._place)
        self._first = {"perplexity": perplexity, "exclude": exclude}

    def start(self, then: Callable[[], object]) -> None:
        """Make the first layout, and ``then`` go on, whether or not there could be one."""
        self._after_first.append(then)
        self._paint()
        self._lay_out(**self._first)

    @property
    def _earlier_round(self) -> int | None:
        return self.rounds.value or None

    def _lay_out(self, **options: object) -> None:
        def work(cancel: Event) -> xr.DataArray:
            return self._state.review.layout(cancel=cancel, **options)  # type: ignore[arg-type]

        self._busy = True
        self._write_caption()
        self._state.runner.start(
            "layout", work, lambda layout: self._show(layout, options.get("round")), self._give_up
        )

    def _show(self, layout: xr.DataArray, earlier_round: object) -> None:
        self._finish()
        self._excluded = layout.attrs["exclude"]
        self._fill_menus(layout.attrs["perplexity"], earlier_round or _THIS_ROUND)
        axes = self.plot.x_range, self.plot.y_range
        with self.bridge.together():
            for axis, values in zip(axes, layout.values.T, strict=True):
                margin = 0.05 * np.ptp(values) or 1
                show_span(axis, values.min() - margin, values.max() + margin)
            self.points.size_for(len(layout))
            self._state.take_layout(layout)
            self._paint()
        # A stored layout ran no kernel, and the first click should not wait for the compiler.
        self._state.runner.start("warm-up", lambda _: warm_up(), lambda _: None)

    def _give_up(self, message: str) -> None:
        self._finish()
        self.caption.show(markup.note(f"No layout: {message}"))

    def _finish(self) -> None:
        self._busy = False
        while self._after_first:
            self._after_first.pop()()

    def _fill_menus(self, perplexity: float, shown_round: object) -> None:
        review = self._state.review
        possible = [value for value in _PERPLEXITIES if 3 * value < len(self._state.ids)]
        earlier = [number for number in review.layout_rounds if number < review.round]
        self._filling_menus = True
        self.perplexity.options = [
            (f"perplexity {round(p, 1):g}", p) for p in sorted({*possible, perplexity})
        ]
        self.perplexity.value = perplexity
        self.rounds.options = [
            ("plot this round", _THIS_ROUND),
            *[(f"plot round {number}", number) for number in reversed(earlier)],
        ]
        self.rounds.value = shown_round
        self.rounds.layout.display = None if earlier else "none"
        self._filling_menus = False
        self.perplexity.disabled = self.again.disabled = shown_round != _THIS_ROUND

    def _choose_round(self) -> None:
        if not self._filling_menus:
            self._lay_out(round=self._earlier_round)

    def _choose_perplexity(self) -> None:
        if not self._filling_menus:
            self._lay_out(perplexity=self.perplexity.value)

    def _follow_review(self) -> None:
        self._paint()
        self._place()
        if self._round != self._state.review.round:
            self._round = self._state.review.round
            self._lay_out()

    def _paint(self) -> None:
        state = self._state
        shown = state.at_end_of(self._earlier_round) if self._earlier_round else state
        colours = colouring(shown, self.colour.value)
        with self.bridge.together():
            self.points.paint(colours, shown, shown.strangers)
        self.legend.show(None if self.colour.index == 0 else colours)

    def _place(self) -> None:
        self.points.place(self._state.points)
        self._write_caption()

    def _write_caption(self) -> None:
        state = self._state
        if self._busy:
            self.caption.show('<p class="rc-note rc-busy">Laying out…</p>')
        elif self._earlier_round:
            later = f"Decisions go into round {state.review.round}."
            self.caption.show(markup.note(f"Round {self._earlier_round} as it ended. {later}"))
        else:
            self.caption.show(markup.note(self._absentees()))

    def _absentees(self) -> str:
        """Account for the polygons that have no point and are not flagged."""
        state = self._state
        excluded = [code for code, label in enumerate(state.classes) if label in self._excluded]
        absent = np.isnan(state.points[:, 0]) & (state.verdicts != Verdict.flag)
        absent &= ~np.isin(state.codes, excluded)
        unusable = (state.review.stack["n_pixels"].values == 0) | (state.codes == NO_CLASS)
        counts = {
            "without pixels or label": absent & unusable,
            "since restored": absent & ~unusable,
        }
        parts = [f"{rows.sum():,} {why}" for why, rows in counts.items() if rows.any()]
        parts = [*map(str, self._excluded), *parts]
        return f"Not shown: {'; '.join(parts)}" if parts else ""
