"""Labelling on a local Dask cluster of one and of two workers.

uv run python tests/benchmarks/labelling.py
"""

import os
import time
from pathlib import Path

import numpy as np
from distributed import LocalCluster
from yardstick import row

from pes_core import load
from pes_data import Dataset, read_geometry
from pes_sample import label, workers_for


def seconds_with(n_workers, data):
    options = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=n_workers, threads_per_worker=1, **options) as cluster,
        workers_for(cluster.scheduler_address) as workers,
    ):
        label(load("pyscf:hf/sto-3g"), data[: 2 * n_workers], executor=workers)  # imports
        started = time.perf_counter()
        label(load("pyscf:hf/sto-3g"), data, executor=workers)
        return time.perf_counter() - started


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    frame = read_geometry(Path(__file__).parents[2] / "docs/examples/malonaldehyde.xyz")
    positions = np.random.default_rng(0).normal(frame.positions, 0.02, (16, 9, 3))
    data = Dataset.from_arrays(frame.molecule, positions)
    row("two Dask workers over one", seconds_with(1, data) / seconds_with(2, data), "≥ 1.8")
