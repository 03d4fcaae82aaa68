"""pes-hat generate beside its xTB calls alone, and on two workers beside one.

python tests/benchmarks/generation.py [SYSTEMS] [MAX_ATOMS]
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

from yardstick import row

from pes_hat.generate import LabelOptions, generate
from pes_reference.xtb import _XtbSurface

systems, max_atoms = map(int, (sys.argv[1:] + ["1000", "130"][len(sys.argv) - 1 :]))
inside, single_point = [], _XtbSurface._single_point


def timed(*arguments):
    start = time.perf_counter()
    try:
        return single_point(*arguments)
    finally:  # a call that does not converge is the slowest of all
        inside.append(time.perf_counter() - start)


def seconds(threads):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        generate(
            Path(folder),
            systems=systems,
            test_systems=0,
            max_atoms=max_atoms,
            conformers=1,
            labels=LabelOptions(threads=threads),
        )
        return time.perf_counter() - start


if __name__ == "__main__":
    with (
        patch.object(_XtbSurface, "_single_point", timed),
        patch("pes_sample.workers_for", lambda _: ThreadPoolExecutor(1)),
    ):
        one = seconds(1)
    row(f"{systems} systems in {one:.0f} s, over the xTB calls alone", one / sum(inside), "≤ 1.3")
    row("Two workers, times as fast as one", one / seconds(2), "≥ 1.8")
