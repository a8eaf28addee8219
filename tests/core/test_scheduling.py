import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits

from refclean.core.scheduling import one_blas_thread


def test_blas_gets_its_threads_back_when_uses_overlap():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = threads(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() != before
        second.__exit__(None, None, None)
        assert threads() == before


def test_a_use_on_another_thread_does_not_lock_the_setting():
    with ThreadPoolExecutor(1) as other:
        other.submit(one_blas_thread()(lambda: None)).result()
        for count in (1, 2):
            with threadpool_limits(count, "blas"):
                pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
                assert {pool["num_threads"] for pool in pools} == {count}


def test_work_on_threads_does_not_load_the_clusters_library():
    code = """
import sys, dask
from refclean.core.scheduling import results
for at_once in 1, 2:
    assert list(results([-1, -2], dask.delayed(abs), at_once)) == [(-1, 1), (-2, 2)]
assert "distributed" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
