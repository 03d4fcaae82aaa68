import numpy as np
import pytest
from scipy.integrate import solve_ivp

from pes_core import load
from pes_core.paths import minimum_energy_path, saddle_between
from pes_data import Molecule, PesError, read_geometry
from pes_data.units import KCAL_PER_MOL

HEAVY = Molecule([1], [2.0])


def test_the_path_is_the_solution_of_the_descent_equation():
    surface = load("double-well,coupling=even").surface(HEAVY)
    path = minimum_energy_path(surface, np.array([[0.05, 0.3, 0]]))
    assert path.reaches_minimum == (True, True)
    np.testing.assert_allclose(path.energies[[0, -1]], 0, atol=1e-9)
    assert np.all(np.diff(path.energies) * np.sign(path.arc[1:] - 1e-9) < 0)

    def downhill(_, x):
        forces = surface.energy_and_forces(x[None])[1][0]
        return forces / np.linalg.norm(forces) / np.sqrt(2)

    ahead = (path.arc > 0) & (path.arc < 0.9 * path.arc[-1])
    start = path.saddle.positions[0] + 1e-5 / np.sqrt(2) * path.saddle.modes.vectors[0, 0]
    exact = solve_ivp(
        downhill,
        (1e-5, path.arc[ahead][-1]),
        start,
        "Radau",
        path.arc[ahead],
        rtol=1e-8,
        atol=1e-10,
    )
    np.testing.assert_allclose(path.positions[ahead, 0], exact.y.T, atol=1e-3)


def test_the_saddle_between_two_minima(examples):
    frame = read_geometry(examples / "ammonia.xyz")
    surface = load("xtb").surface(frame.molecule)
    saddle = saddle_between(surface, frame.positions, frame.positions * [1, 1, -1])
    assert np.linalg.svd(saddle.positions - saddle.positions.mean(axis=0))[1][-1] < 1e-4  # planar
    depth = saddle.energy - minimum_energy_path(surface, saddle.positions).energies[[0, -1]]
    assert depth / KCAL_PER_MOL == pytest.approx([6.11, 6.11], abs=0.01)
    with pytest.raises(PesError, match="same minimum"):
        saddle_between(surface, frame.positions, 1.01 * frame.positions)
