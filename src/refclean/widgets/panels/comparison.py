"""The live comparison: its verdict beside the plot, and its detail below."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np
import pandas as pd

from refclean.comparison.gain import Gain, points
from refclean.comparison.result import Comparison
from refclean.core.display import counted
from refclean.review.review import Review
from refclean.widgets import markup
from refclean.widgets.pane import Pane
from refclean.widgets.state import Screen

_SECONDS_BETWEEN_UPDATES = 0.7
_ARMS = ("original", "random", "cleaned")


@dataclass(frozen=True)
class _Result:
    comparison: Comparison
    verdict: str
    detail: str


class ComparisonPanel:
    """Each decision clears the result and starts again, so what is on show is never stale.

    Words and colours wait for the last repeat, since earlier ones might not stand.
    ``options`` go to `Review.iter_compare`.
    """

    def __init__(self, state: Screen, options: dict[str, Any]) -> None:
        self._state, self._options = state, options
        self.comparison: Comparison | None = None
        self._latest: Comparison | None = None
        self.verdict = Pane("verdict", state.runner)
        self.detail = Pane("detail", state.runner)
        self.widget = markup.card("verdict", "Did it help?", [], self.verdict)
        self.detail_widget = markup.card("detail", "Classes and rounds", [], self.detail)
        state.on("decisions", call=self.start)

    def start(self) -> None:
        view = self._state.snapshot()

        def show(result: _Result) -> None:
            if self._state.is_current(view.revision):
                self.comparison = self._latest = result.comparison
                self.verdict.show(result.verdict)
                self.detail.show(result.detail)

        self.comparison = None
        self.verdict.show(_progress(0, 1, "Retraining…"))
        self.detail.show(_retraining(view.review, self._latest))
        self._state.runner.stream(
            "comparison",
            lambda cancel: self._compare(view, cancel),
            show,
            lambda message: self.verdict.show(markup.note(f"No comparison: {message}")),
        )

    def _compare(self, state: Screen, cancel: Event) -> Iterator[_Result]:
        review, due = state.review, 0.0
        options: dict[str, Any] = {"cancel": state.runner.patient(cancel), **self._options}
        for comparison in review.iter_compare(**options):
            if time.monotonic() >= due:
                yield _Result(comparison, _so_far(comparison), _retraining(review, comparison))
                due = time.monotonic() + _SECONDS_BETWEEN_UPDATES
        yield _result(state, comparison)
        # A round that was closed before its comparison had finished is not in the history.
        for earlier in range(1, review.round):
            if (earlier, comparison.models[0]) not in review.history(like=comparison).index:
                review.compare(round=earlier, progress=False, **options)
                yield _result(state, comparison)


def _result(state: Screen, comparison: Comparison) -> _Result:
    notes = "".join(map(markup.note, [*_by_the_paper(comparison), *comparison.notes]))
    rounds = _rounds(state.review.history(like=comparison))
    detail = f"<div>{_classes(state, comparison)}</div><div>{rounds}{notes}</div>"
    return _Result(comparison, _verdict(comparison), detail)


def _by_the_paper(comparison: Comparison) -> Iterator[str]:
    if comparison.cleaning.flagged.any() and np.isfinite(
        (gain := comparison.gain(validation="own")).mean
    ):
        yield (
            f"By the t-SNE paper's protocol the gain is {gain}. That flatters, since it takes "
            "the flagged polygons out of the cleaned arm's test too."
        )


def _retraining(review: Review, like: Comparison | None) -> str:
    rounds = _rounds(review.history(like=like)) if like else ""
    return f"{markup.note('Retraining…')}<div>{rounds}</div>"


def _progress(done: int, planned: int, words: str) -> str:
    busy = " rc-busy" * (done < planned)
    share = f"--share:{done / planned:.0%}"
    return f'<p class="rc-note rc-share{busy}" style="{share}">{markup.text(words)}</p>'


def _so_far(comparison: Comparison) -> str:
    done, planned = comparison.repeats, comparison.planned
    html = _progress(done, planned, f"{comparison.models[0]}, so far {counted(done, 'repeat')}")
    if any(comparison.cleaning.counts.values()):
        html += _interval(comparison.gain(), "open")
    return html + markup.note("The verdict comes when more repeats could not change it.")


def _verdict(comparison: Comparison) -> str:
    html = _progress(1, 1, f"{comparison.models[0]}, {counted(comparison.repeats, 'repeat')}")
    if any(comparison.cleaning.counts.values()):
        gain = comparison.gain()
        html += _interval(gain, "good" if comparison.helped else "bad" if gain.high < 0 else "open")
    finding = f'<p class="rc-sentence">{markup.text(comparison.finding)}</p>'
    return html + finding + markup.note(comparison.basis)


def _interval(gain: Gain, tone: str) -> str:
    """The gain as a number, and as a dot with its interval on a line through zero."""
    if np.isnan(gain.mean):
        return ""
    low, high = np.nan_to_num([gain.low, gain.high], nan=gain.mean)
    reach = 1.1 * max(abs(low), abs(high), 0.02)
    left, middle, right = (f"{(1 + value / reach) / 2:.1%}" for value in (low, gain.mean, high))
    return (
        f'<div class="rc-gain rc-{tone}" title="Kappa points over random removal">'
        f"<b>{points(gain.mean)}</b>"
        f'<div class="rc-interval" style="--low:{left};--mean:{middle};--high:{right}">'
        "<i></i><u></u><small>0</small></div></div>"
    )


def _classes(state: Screen, comparison: Comparison) -> str:
    f1 = comparison.by_class()["f1"].dropna(how="all")
    rows = [
        [
            state.class_tag(state.classes.index(label)),
            *(_figure(getattr(scores, arm), 2) for arm in _ARMS),
            _change(scores.cleaned - scores.random),
        ]
        for label, scores in zip(f1.index, f1.itertuples(), strict=True)
    ]
    summary = comparison.summary()
    kappas = [_figure(summary[f"kappa_{arm}"]) for arm in _ARMS]
    rows.append(["<b>kappa of all classes</b>", *kappas, _change(summary["gain"])])
    return _table(["F1 by class", *_ARMS, "over random"], rows)


def _rounds(history: pd.DataFrame) -> str:
    counts = ["flagged", "relabelled", *["trimmed"] * bool(history["trimmed"].any())]
    rows = [
        [
            f"{past.round} <small>{markup.text(past.model)}</small>",
            *(f"{getattr(past, name):,}" for name in counts),
            _figure(past.kappa_cleaned),
            "" if np.isnan(past.gain) else points(past.gain),
            "" if np.isnan(past.low) else f"{points(past.low)} to {points(past.high)}",
        ]
        for past in history.reset_index().itertuples()
    ]
    return _table(["round", *counts, "kappa", "over random", "95% interval"], rows) if rows else ""


def _table(heads: list[str], rows: list[list[str]]) -> str:
    head = "".join(f"<th>{name}</th>" for name in heads)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _figure(value: float, digits: int = 3) -> str:
    return "&ndash;" if np.isnan(value) else f"{value:.{digits}f}"


def _change(difference: float) -> str:
    if np.isnan(difference):
        return ""
    tone = "good" if difference >= 0.01 else "bad" if difference <= -0.01 else "open"
    return f'<span class="rc-{tone}">{points(difference)}</span>'
