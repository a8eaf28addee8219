"""Dates as they are written in names, cells and coordinates."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from refclean.errors import OptionError

#: Moments in UTC, or calendar dates. NaT is none.
Times = NDArray[np.datetime64]
NO_TIME = np.datetime64("NaT", "us")
DAY = np.timedelta64(1, "D")
#: A series of one season may run a little over the year, as from one September to the next.
ONE_SEASON = 400 * DAY

_YEAR = r"(?:19[7-9]|20\d)\d"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?<![a-z])(?:{'|'.join(_MONTHS)})(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?(?![a-z])"
_GAP = r"[-_./ ]"
_CLOCK = (
    r"(?:(?:T|[_ ]?(?=\d{6}|\d\d?:))(?P<hour>[01]?\d(?=:)|[01]\d|2[0-3])[-:]?(?P<minute>[0-5]\d)"
    r"(?:[-:]?(?P<second>[0-5]\d(?:\.\d+)?))?(?: ?(?P<zone>Z|UTC|[-+][01]\d:?[0-5]\d))?)?"
)
#: The ways to write a date, the surest first, each with the orders in which it may be read.
_FORMS = {
    rf"({_YEAR}){_GAP}(\d\d?){_GAP}(\d\d?)": ["%Y-%m-%d"],
    rf"({_YEAR})(\d\d)(\d\d)": ["%Y-%m-%d"],
    rf"(\d\d?){_GAP}(\d\d?){_GAP}({_YEAR})": ["%d-%m-%Y", "%m-%d-%Y"],
    rf"(\d\d)(\d\d)({_YEAR})": ["%d-%m-%Y", "%m-%d-%Y"],
    rf"({_YEAR}){_GAP}?({_MONTH}){_GAP}?(\d\d?)": ["%Y-%m-%d"],
    rf"(\d\d?)\.?{_GAP}?({_MONTH}),?{_GAP}?({_YEAR})": ["%d-%m-%Y"],
    rf"({_MONTH}){_GAP}?(\d\d?),?{_GAP}({_YEAR})": ["%m-%d-%Y"],
    rf"(?:(?<![a-z])(?:A|doy))?({_YEAR})(?:[-_]|_?doy)?(\d\d\d)": ["%Y-%j"],
    rf"(?<![a-z])L[CETO]\d{{7}}({_YEAR})(\d\d\d)": ["%Y-%j"],
    rf"({_YEAR})[-_/](\d\d)": ["%Y-%m"],
    rf"({_YEAR}){_GAP}?({_MONTH})": ["%Y-%m"],
    rf"({_MONTH}){_GAP}?({_YEAR})": ["%m-%Y"],
    r"(\d\d)[-./](\d\d)[-./](\d\d)|(\d\d?)/(\d\d?)/(\d\d)": ["%d-%m-%y", "%m-%d-%y", "%y-%m-%d"],
    rf"(\d\d?)-({_MONTH})-(\d\d)": ["%d-%m-%y"],
    r"(?<!\d\.)(\d\d)(\d\d)(\d\d)": ["%y-%m-%d", "%Y-%m"],
}
# A number that goes on, or is a size such as 250m, is no part of a date.
_END = r"(?!\d|n?m(?![a-z]))"
_HOPEFUL = re.compile(rf"{_YEAR}(?! nm\b)|\d{{6}}|\d[-./]\w+[-./]\d")
_FIELDS = {"Y": r"\d{4}", "j": r"\d{1,3}", "f": r"\d+", "z": r"(?:Z|[-+][\d:]+)"}
_FIELDS |= dict.fromkeys("aAbBp", r"[^\W\d_]+")


class Found(NamedTuple):
    """The date in each of some texts, and what is left of each without it."""

    times: Times
    rests: list[str]


def as_times(values: Iterable[Any]) -> Times:
    """Bring moments with a time zone to UTC. Where all are midnight, they are calendar dates."""
    stamps = [pd.Timestamp(one.isoformat() if hasattr(one, "calendar") else one) for one in values]
    known = [stamp for stamp in stamps if stamp is not pd.NaT]
    if all(stamp == stamp.normalize() for stamp in known):
        stamps = [stamp.tz_localize(None) for stamp in stamps]
    return np.asarray(pd.to_datetime(stamps, utc=True).tz_localize(None), NO_TIME.dtype)


def days(times: Times) -> Times:
    """The calendar dates of moments."""
    return times.astype("datetime64[D]")


def written(times: Times) -> list[str]:
    """Write moments as dates, with the time of day for those that share their date."""
    moments = np.unique(times)
    shared = days(moments)[pd.Index(days(moments)).duplicated()]
    return np.where(
        np.isin(days(times), shared), np.datetime_as_string(times, "s"), days(times).astype(str)
    ).tolist()


def short_dates(times: Times, span: np.timedelta64, *, with_days: bool = True) -> list[str]:
    """Write dates as ``31 Jan``. One season may stand for several, so only more have years."""
    return [
        f"{d.day} " * with_days
        + _MONTHS[d.month - 1].title()
        + f" {d.year}" * int(span > ONE_SEASON)
        for d in pd.DatetimeIndex(times)
    ]


def find_dates(texts: Sequence[str], date_format: str | None = None) -> Found:
    """Find the first date in each text. All that are written alike are read in the same order.

    ``date_format`` is for ``strptime``, and says how the date is written within the text.
    """
    distinct = list(dict.fromkeys(texts))
    found = _by_format(distinct, date_format) if date_format else _by_form(distinct)
    if not found:
        return Found(np.full(len(texts), NO_TIME), list(texts))
    times = pd.Series(as_times(when for when, _ in found.values()), list(found))
    rests = {text: f"{text[: at.start()]} {text[at.end() :]}" for text, (_, at) in found.items()}
    return Found(
        times.reindex(texts).to_numpy(NO_TIME.dtype, copy=True), [rests.get(t, t) for t in texts]
    )


def _by_format(texts: list[str], date_format: str) -> dict[str, tuple[Any, re.Match[str]]]:
    pattern = re.sub("%(.)", lambda field: _FIELDS.get(field[1], r"\d\d?"), re.escape(date_format))
    found: dict[str, tuple[Any, re.Match[str]]] = {}
    for text in texts:
        for match in re.finditer(rf"(?<!\d){pattern}(?!\d)", text):
            with suppress(ValueError):
                found.setdefault(text, (datetime.strptime(match[0], date_format), match))
    return found


def _by_form(texts: list[str]) -> dict[str, tuple[Any, re.Match[str]]]:
    found: dict[str, tuple[Any, re.Match[str]]] = {}
    texts = [text for text in texts if _HOPEFUL.search(text)]
    for form, orders in _FORMS.items() if texts else ():
        pattern, readings = re.compile(rf"(?i)(?<!\d)(?:{form}){_CLOCK}{_END}"), {}
        for text in (text for text in texts if text not in found):
            for match in pattern.finditer(text):
                if ways := {order: when for order in orders if (when := _read(match, order))}:
                    readings[text] = ways, match
                    break
        if readings:
            order = _one_order(orders, list(readings.values()))
            found |= {text: (ways[order], match) for text, (ways, match) in readings.items()}
    return found


def _read(match: re.Match[str], order: str) -> datetime | None:
    parts = [part for part in match.groups()[:-4] if part]
    if order == "%Y-%m" and len(parts) == 3:
        parts = ["".join(parts[:2]), parts[2]]
    # strptime would read the names of months in the computer's language.
    parts = [p if p.isdigit() else str(_MONTHS.index(p[:3].lower()) + 1) for p in parts]
    try:
        date = datetime.strptime("-".join(parts), order)
    except ValueError:
        return None
    if not re.fullmatch(_YEAR, str(date.year)):
        return None
    hour, minute, second, zone = match.groups("")[-4:]
    clock = f"T{hour:0>2}:{minute}:{second or '00'}{zone.upper().replace('UTC', 'Z')}"
    return datetime.fromisoformat(f"{date.date()}{clock}") if hour else date


def _one_order(orders: list[str], readings: list[tuple[dict[str, datetime], re.Match[str]]]) -> str:
    """Choose the only order that suits every text, or else refuse to guess."""
    fitting = [order for order in orders if all(order in ways for ways, _ in readings)]
    if len({match[0] for _, match in readings}) == 1:
        return fitting[0]  # One date makes no series, whichever it is.
    for ways, match in readings:
        meanings = {ways[order].date(): order for order in fitting or ways}
        if len(meanings) > 1 or not fitting:
            gap = "".join(re.findall(r"[-_./ ]", match[0])[:1])
            options = (
                f'{day} (date_format="{how.replace("-", gap)}")' for day, how in meanings.items()
            )
            mixed = "" if fitting else ", but the other dates are not all in that order"
            raise OptionError(
                f"The date {match[0]!r} in {match.string!r} may be {' or '.join(options)}{mixed}. "
                "Say how the dates are written with date_format=, or write them all as 2024-01-31.",
                option="date_format",
            )
    return fitting[0]
