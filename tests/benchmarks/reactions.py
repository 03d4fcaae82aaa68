"""PES-2008, rates and trajectories.

uv run python tests/benchmarks/reactions.py
"""

from pathlib import Path

import numpy as np
from yardstick import measured, multiply_add_seconds, row, seconds

from pes_core import load, set_threads
from pes_data import read_geometry

EXAMPLES = Path(__file__).parents[2] / "docs/examples"

if __name__ == "__main__":
    frame = read_geometry(EXAMPLES / "ch5-saddle.xyz")
    surface = load("pes2008").surface(frame.molecule)
    batch = np.random.default_rng(0).normal(frame.positions, 0.1, (20_000, 6, 3))
    set_threads(1)
    each = seconds(lambda: surface.energy_and_forces(batch)) / len(batch)
    row(
        f"energy and forces ({1e6 * each:.2f} µs), in multiply-adds",
        each / multiply_add_seconds(),
        "≤ 45,000",
    )
    heat = ("--temperatures", "200,250,300,500,1000,2000")
    row(
        "pes rates, seconds",
        measured("pes", "rates", "pes2008", EXAMPLES / "ch5-saddle.xyz", *heat)[0],
        "≤ 5",
    )
    options = [
        "--collision-energy=1.5",
        "--trajectories=100000",
        "--separation=15",
        "--rotation=300",
    ]
    row(
        "100,000 trajectories, seconds",
        measured("pes", "qct", "pes2008", EXAMPLES / "h-cd4.xyz", *options)[0],
        "≤ 300",
    )
