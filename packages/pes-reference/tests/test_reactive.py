"""golden.extxyz holds values from the Fortran of the authors of both surfaces."""

from pathlib import Path

import numpy as np
import pytest

from pes_core import find_saddle, load
from pes_data import InputError, Molecule, read, read_geometry
from pes_data.units import KCAL_PER_MOL

CLHCL = "leps,H-Cl=106.477/1.275/1.868,Cl-Cl=57.983/1.988/2.002,sato=0.115"


@pytest.mark.parametrize(("name", "ending"), [("pes2008", ""), ("pes2002", "_pes2002")])
@pytest.mark.parametrize("whole", [False, True])
def test_the_authors_values(name, ending, whole, request):
    folder = request.getfixturevalue("shared_data") / "ch5" if whole else Path(__file__).parent
    data = read(
        folder / "golden.extxyz", energy_key=f"energy{ending}", forces_key=f"forces{ending}"
    )
    energies, forces = load(name).surface(data.molecule).energy_and_forces(data.positions)
    np.testing.assert_allclose(energies, data.energies, rtol=0, atol=1e-9)
    np.testing.assert_allclose(forces, data.forces, rtol=0, atol=1e-8)


def test_the_incoming_hydrogen_is_read_from_the_geometry(examples):
    frame, order = read_geometry(examples / "ch5-saddle.xyz"), [5, 2, 0, 3, 4, 1]
    molecule, positions = frame.molecule.reordered(order), frame.positions[order]
    saddle = find_saddle(load("pes2008").surface(molecule, positions), positions)
    assert saddle.energy / KCAL_PER_MOL == pytest.approx(15.01428, abs=1e-4)
    assert saddle.modes.wavenumbers[[0, 1, 8]] == pytest.approx([-1488.0, 542.3, 1832.6], abs=0.2)
    assert load("pes2008,incoming=5").surface(molecule).energy(positions) / KCAL_PER_MOL > 50


def test_the_crease_at_planar_methyl_stays_out_of_the_hessian():
    angles = np.radians([0, 120, 240])
    methyl = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(3)])
    surface = load("pes2008").surface(Molecule.from_symbols("C H H H H H"))
    stretched = np.vstack([[0, 0, 0], 1.12 * methyl, [0, 0, 50], [0, 0, 50.742]])
    lifted = stretched + np.outer(np.eye(6)[0], [0, 0, 2e-4])
    np.testing.assert_allclose(*np.linalg.eigvalsh(surface.hessian([stretched, lifted])), atol=0.02)


def test_leps():
    surface = load(load(CLHCL).name).surface(Molecule.from_symbols("H Cl Cl"))
    saddle = find_saddle(surface, np.array([[0, 0, 0], [0, 0, 1.45], [0, 0, -1.48]]))
    assert saddle.energy / KCAL_PER_MOL + 106.477 == pytest.approx(8.5487, abs=1e-4)
    assert saddle.modes.wavenumbers == pytest.approx([-1397.6, 343.8, 508.2, 508.2], abs=0.2)
    with pytest.raises(InputError, match="needs H-Br"):
        load(CLHCL).surface(Molecule.from_symbols("H Br Cl"))
