"""How the tree kernels are compiled, and how their work is shared among threads.

The options below are undocumented parts of Numba, as is ``make_array`` in core/lanes.py. So Numba
has an upper bound in pyproject.toml, and the tests try each.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Event
from typing import Any, TypeVar

import joblib
import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

from refclean.core.compiling import compiled
from refclean.errors import Cancelled

Task = TypeVar("Task")
Result = TypeVar("Result")

# Kernels only fill arrays that the caller allocated, so they can do without Numba's runtime.
# With it, each array handed to a step costs two atomic reference counts.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}

#: A function that Python calls.
kernel = compiled(**_OPTIONS)

#: A part of a kernel. It belongs in the kernel's file, the only one that Numba's cache watches.
step: Callable[..., Any] = numba.njit(**_INLINED, **_OPTIONS)

_count_cores = cache(joblib.cpu_count)


def plain(array: NDArray[Any]) -> NDArray[Any]:
    """Copy an array only if it is strided or read-only, for which Numba would compile anew."""
    return np.require(array, requirements=["C", "A", "W"])


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start at a line of the processor's cache, so that no load of lanes spans two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def count_threads(n_jobs: int | None) -> int:
    """Read ``n_jobs``: None and -1 are all cores, -2 is all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, _count_cores() + 1 + (n_jobs or -1))


def split_evenly(count: int, threads: int, *, least: int, most: int) -> list[slice]:
    """Cut ``range(count)`` into pieces of about ``least`` to ``most``, as many for each thread."""
    rounds = -(-count // (max(1, most) * threads))
    pieces = max(1, min(rounds * threads, count // max(1, least)))
    return [slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]


def check_cancel(cancel: Event | None) -> None:
    """Raise ``Cancelled`` if the event is set."""
    if cancel is not None and cancel.is_set():
        raise Cancelled


def in_threads(
    work: Callable[[Task], Result], tasks: Sequence[Task], threads: int, cancel: Event | None = None
) -> list[Result]:
    """Do each task, looking at ``cancel`` before it, and return the results in order."""

    def attempt(task: Task) -> Result:
        check_cancel(cancel)
        return work(task)

    if min(threads, len(tasks)) <= 1:
        return [attempt(task) for task in tasks]
    with ThreadPoolExecutor(threads, thread_name_prefix="refclean-trees") as pool:
        return list(pool.map(attempt, tasks))
