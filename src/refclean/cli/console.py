"""How the commands talk, and how they stop."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Timer
from typing import Any

_STOPPED = 130  # the shell's status for Ctrl-C
_AGAIN_AFTER = 0.05


class _Interrupt(KeyboardInterrupt):
    """Once a plain one has passed through ``exec``, Python ends by the signal, caught or not."""


def set_up() -> None:
    """Show warnings and the steps of a study, and escape what the console cannot encode."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("refclean.study").setLevel(logging.INFO)
    # Loading the libraries makes a million objects that stay. Searching them for cycles, again and
    # again and once more at the end, took a quarter of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@contextmanager
def stopping_on_ctrl_c() -> Iterator[None]:
    """Turn Ctrl-C, or a request to terminate, into a plain message and an exit status.

    Compiled libraries may turn the interrupt into another error, or drop it in a callback.
    """
    asked, usual_hook = Event(), sys.unraisablehook

    def stop(*_: object) -> None:
        if not asked.is_set():
            asked.set()
            os.write(2, b"\nStopping.\n")  # print may be in mid-line, and cannot be re-entered
        elif sys.exception():
            return  # a further Ctrl-C must not cut the clearing up short
        raise _Interrupt

    def on_dropped(dropped: Any) -> None:
        if isinstance(dropped.exc_value, KeyboardInterrupt):
            Timer(_AGAIN_AFTER, signal.raise_signal, [signal.SIGINT]).start()
        else:
            usual_hook(dropped)

    signals = signal.SIGINT, signal.SIGTERM
    for number in signals:
        signal.signal(number, stop)
    sys.unraisablehook = on_dropped
    try:
        yield
    except BaseException:
        if not asked.is_set():
            raise
        print("Stopped.", file=sys.stderr)
        raise SystemExit(_STOPPED) from None
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
