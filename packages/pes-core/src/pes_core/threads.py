"""One pool of threads for compiled kernels that release the GIL."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise

from pes_data.errors import require_positive

_requested: int | None = None


@cache
def available_cores() -> int:
    """Count the cores that this process may use, heeding affinity and container quotas."""
    from joblib import cpu_count

    return int(cpu_count())


def thread_count() -> int:
    return _requested or available_cores()


def set_threads(count: int | None) -> None:
    """Use `count` threads in kernels and linear algebra; None means every available core."""
    import scipy.linalg  # noqa: F401  Its BLAS must be loaded for the limit to reach it.
    from threadpoolctl import threadpool_limits

    global _requested
    require_positive(threads=count)
    _requested = count
    threadpool_limits(thread_count())


def split_among_threads(work: Callable[[int, int], object], n_items: int, grain: int) -> None:
    """Call `work(start, stop)` on ranges that cover `n_items` and begin at multiples of `grain`.

    `work` must not itself call this function.
    """
    n_grains = -(-n_items // grain)
    n_parts = 1 if n_grains < 2 else min(thread_count(), n_grains)
    if n_parts == 1:
        work(0, n_items)
        return
    edges = [min(n_items, grain * (n_grains * part // n_parts)) for part in range(n_parts + 1)]
    pool = _pool(thread_count() - 1, os.getpid())
    others = [pool.submit(work, start, stop) for start, stop in pairwise(edges[1:])]
    try:
        work(edges[0], edges[1])
    finally:
        wait(others)  # They write into arrays that the caller may free.
    for future in others:
        future.result()


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process because threads do not survive a fork.
    return ThreadPoolExecutor(size, thread_name_prefix="pes")
