"""Where Dask runs our tasks: on threads, or on the user's ``dask.distributed`` client."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from uuid import uuid4

import dask
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.system import CPU_COUNT


def client() -> Any:
    """The client that Dask would compute on, or None."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "nthreads") else None


def workers() -> int:
    """How many tasks can run at once."""
    cluster = client()
    return max(sum(cluster.nthreads().values()), 1) if cluster else CPU_COUNT


def shared(thing: object) -> Delayed:
    """Make a large object a task of its own, so that it travels once and not with every task.

    A cluster keeps it for as long as the result of this call lives. Unlike scattered data, it can
    be had again after a worker dies.
    """
    task = dask.delayed(lambda: thing, name=f"shared-{uuid4().hex}")()
    return task.persist() if client() else task


def side_by_side(tasks: Sequence[Delayed]) -> Sequence[Any]:
    """Compute a few long tasks, each on a thread of its own unless there is a cluster."""
    if client() or not tasks:
        return dask.compute(*tasks)
    with ThreadPoolExecutor(len(tasks), thread_name_prefix="refclean") as pool:
        return dask.compute(*tasks, scheduler="threads", pool=pool)
