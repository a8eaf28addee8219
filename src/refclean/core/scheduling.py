"""Where Dask runs our tasks: on threads, or on the user's ``dask.distributed`` client."""

import os
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache, partial
from operator import itemgetter
from queue import SimpleQueue
from threading import Event, Lock, Semaphore
from typing import Any, TypeVar
from uuid import uuid4

import dask
import dask.threaded
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

from refclean.errors import Cancelled

T = TypeVar("T")


def client() -> Any:
    """The client that Dask would compute on, or None."""
    # Dask would import distributed to find out, which is slow. So it would for a scheduler's name.
    if "distributed" not in sys.modules:
        return None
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


def results(
    items: Sequence[T],
    task: Callable[[T], Delayed],
    at_once: int | None = None,
    threads: int | None = None,
) -> Generator[tuple[T, Any], None, None]:
    """Compute each item's task and yield the item with its result, few being held at a time.

    The tasks are one computation, so that what they share is worked out once, and the results
    come as they are ready. With ``at_once`` they come in order, from so many tasks at a time.
    One at a time runs on this thread, as is needed within another task. Without a cluster there
    are ``threads``, by default one for each core.
    """
    if at_once == 1:
        yield from ((item, task(item).compute(scheduler=dask.get)) for item in items)
        return
    size = at_once or len(items) or 1
    finished = _on_cluster if client() else partial(_on_threads, threads=threads)
    for first in range(0, len(items), size):
        batch = items[first : first + size]
        with one_blas_thread(), closing(finished(list(map(task, batch)))) as ready:
            for n, result in sorted(ready, key=itemgetter(0)) if at_once else ready:
                yield batch[n], result


def _on_threads(
    tasks: list[Delayed], threads: int | None
) -> Generator[tuple[int, Any], None, None]:
    """When this ends, even on Ctrl-C, no task is under way or to come."""
    ready: SimpleQueue[Any] = SimpleQueue()
    room, stopped = Semaphore(), Event()

    def hand_over(n: int, result: Any) -> None:
        while not stopped.is_set():
            if room.acquire(timeout=0.05):
                return ready.put((n, result))
        raise Cancelled

    handed = map(dask.delayed(hand_over), range(len(tasks)), tasks)
    own = ThreadPoolExecutor(threads, "refclean") if threads else None
    with own or _kept_pool() as pool, ThreadPoolExecutor(1) as scheduler:
        try:
            run = scheduler.submit(dask.compute, *handed, scheduler=dask.threaded.get, pool=pool)
            run.add_done_callback(lambda _: ready.put(None))
            for result in iter(ready.get, None):
                room.release()
                yield result
        finally:
            stopped.set()
        run.result()


@contextmanager
def _kept_pool() -> Iterator[ThreadPoolExecutor]:
    """Lend threads that the process keeps, as Dask keeps its own: GDAL is slow on a new one."""
    key = os.getpid(), dask.config.get("num_workers", None) or CPU_COUNT
    pool = _idle_pools.pop(key, None) or ThreadPoolExecutor(key[1], "reader")
    try:
        yield pool
    except BaseException:
        pool.shutdown()
        raise
    _idle_pools[key] = pool


def _on_cluster(tasks: list[Delayed]) -> Generator[tuple[int, Any], None, None]:
    from distributed import as_completed

    cluster = client()
    # The cluster frees each result once nothing here refers to it.
    numbers = {future: n for n, future in enumerate(cluster.compute(tasks))}
    try:
        for future in as_completed(list(numbers), loop=cluster.loop):
            yield numbers.pop(future), future.result()
    finally:
        cluster.cancel(list(numbers))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep matrix products to one thread each, so that they do not fight with Dask's threads.

    The setting is the whole process's, so the last thread to leave is the one to restore it.
    """
    with _blas_lock:
        _blas_limits.append(_thread_pools().limit(limits=1, user_api="blas"))
        _hand_over_blas()
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()
            _hand_over_blas()


def _hand_over_blas() -> None:
    """threadpoolctl obeys only the first thread that set a limit, until that ends a ``with``."""
    with _thread_pools().limit():
        pass


_idle_pools: dict[tuple[int, int], ThreadPoolExecutor] = {}
_thread_pools = cache(ThreadpoolController)
_blas_lock = Lock()
_blas_limits: list[Any] = []
