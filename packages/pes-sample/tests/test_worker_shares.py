from distributed import LocalCluster

from pes_core.memory import memory_limit
from pes_core.threads import openmp_threads
from pes_sample import local_workers, workers_for


def test_local_workers_have_one_thread_and_share_the_memory():
    with local_workers(4) as workers:
        assert workers.submit(memory_limit).result() == memory_limit() / 4
        assert workers.submit(openmp_threads).result() == 1


def test_a_dask_worker_keeps_to_its_own_limit():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=10**9, **options) as cluster,
        workers_for(cluster.scheduler_address) as workers,
    ):
        assert workers.submit(memory_limit).result() == 10**9
