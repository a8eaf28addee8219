"""Things about the user's data that deserve a look, and stop nothing."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

logger = logging.getLogger(__name__)


class Finding(str):
    """A ``fact`` for the user, and then its ``fix``, which is of no use to a reader of the results.

    ``option`` is the argument that it names, as for `RefcleanError`.
    """

    fact: str
    fix: str
    option: str | None

    def __new__(cls, fact: str, option: str | None = None, fix: str = "") -> Self:
        finding = super().__new__(cls, f"{fact} {fix}" if fix else fact)
        finding.fact, finding.option, finding.fix = fact, option, fix
        return finding


_gathered: ContextVar[list[Finding] | None] = ContextVar("gathered", default=None)


def note(fact: str, *, fix: str = "", option: str | None = None) -> None:
    """Log a finding as a warning, unless a caller gathers findings to show with its result."""
    finding = Finding(fact, option, fix)
    if (gathered := _gathered.get()) is None:
        logger.warning("%s", finding)
    else:
        gathered.append(finding)


@contextmanager
def gathering() -> Iterator[list[Finding]]:
    """Give a list that receives the findings of this thread. The caller must show them."""
    found: list[Finding] = []
    token = _gathered.set(found)
    try:
        yield found
    finally:
        _gathered.reset(token)
