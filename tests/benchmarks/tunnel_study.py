"""pes-tunnel against a high level that is cheap enough to know the truth.

    uv run python tests/benchmarks/tunnel_study.py GEOMETRY HIGH -o DIR [--budget 25 --budget 50]

Other options, such as --select farthest, go to pes-tunnel. Each run has one thread.
"""

import argparse
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from yardstick import BIN


def run(program, *arguments):
    command = [BIN / program, *map(str, arguments), "--json", "--threads", "1"]
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        print(done.stderr.splitlines()[-1])
        return None
    return json.loads(done.stdout) | {"seconds": time.perf_counter() - started}


def summarise(name, results, truth, key="splitting_cm1"):
    # The truth shares the theory's error, so only the fit's counts.
    values = np.array([r[key] for r in results])
    truth = truth[key]
    bars = np.array([r["fit_error_cm1"] for r in results])
    misses = 100 * (values / truth - 1)
    print(
        f"{name}: rms {np.sqrt(np.mean(misses**2)):.1f} %, worst {np.abs(misses).max():.1f} %, "
        f"mean bar {100 * np.mean(bars / values):.1f} %, "
        f"{np.sum(np.abs(values - truth) < 2 * bars)} of {len(values)} within two bars",
        misses.round(1),
        flush=True,
    )


def main(options, others):
    common = [f"--isotope={isotope}" for isotope in options.isotope]
    truth = run("pes", "instanton", options.high, options.geometry, *common)
    print("truth: {splitting_cm1:.4g} cm⁻¹; leading order, {leading_order_cm1:.4g}".format(**truth))
    for budget in options.budget or [50]:

        def study(seed, budget=budget):
            settings = ("--budget", budget, "--seed", seed, "-o", f"{options.o}/{seed}")
            return run(
                "pes-tunnel", options.geometry, "--high", options.high, *settings, *common, *others
            )

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            results = list(filter(None, pool.map(study, range(options.seeds))))
        summarise(f"budget {budget}", results, truth)
        summarise("its leading order", results, truth, "leading_order_cm1")
        print(
            "points",
            [r["high_level_points"] for r in results],
            "seconds",
            [round(r["seconds"]) for r in results],
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("geometry")
    parser.add_argument("high")
    parser.add_argument("-o", required=True)
    parser.add_argument("--budget", type=int, action="append")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--isotope", action="append", default=[])
    main(*parser.parse_known_args())
