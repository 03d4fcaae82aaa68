"""A polynomial's variance against the true error of its splitting."""

from pathlib import Path

import numpy as np

from pes_core import load
from pes_data import Dataset, read_geometry
from pes_instanton import splitting_sensitivity, tunnelling_splitting
from pes_pip import fit_pip


def test_the_bar_covers_a_poor_fit_and_stays_small_for_a_good_one():
    molecule = (start := read_geometry(Path(__file__).parent / "stored/ammonia.xyz")).molecule
    xtb = load("xtb").surface(molecule, start.positions)
    true = tunnelling_splitting(xtb, start.positions)

    rng = np.random.default_rng(0)
    well = true.minimum.positions - true.minimum.positions.mean(axis=0)
    axis = np.linalg.svd(well)[2][-1]
    flattening = rng.uniform(-0.3, 1, (500, 1, 1)) * np.outer(well @ axis, axis)
    positions = rng.normal(well - flattening, 0.06)
    data = Dataset.from_arrays(molecule, positions, *xtb.energy_and_forces(positions))

    misses, bars = {}, {}
    for order in (4, 8):
        model = fit_pip(data, order=order, weights=0.5, holdout=0).model
        surface = model.surface(molecule)
        found = tunnelling_splitting(surface, true.minimum.positions)
        misses[order] = abs(np.log(found.splitting / true.splitting))
        variance = model.covariance(molecule).variance(splitting_sensitivity(surface, found))
        bars[order] = variance**0.5
    assert 0.02 < misses[4] < 2 * bars[4]
    assert misses[8] < 0.01 and bars[8] < 0.01
