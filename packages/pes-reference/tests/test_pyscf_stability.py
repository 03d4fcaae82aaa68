import inspect
from pathlib import Path

import numpy as np
import pytest
from pyscf import gto, scf
from pyscf.cc import ccsd_lambda
from scipy.spatial.transform import Rotation

from pes_core import EvaluationError, load
from pes_data import Molecule, read
from pes_data.units import HARTREE
from pes_reference import orbital_rotations, pyscf_correlation, stable_field

CASES = Path(__file__).parent / "cases"


def surface(level, symbols, multiplicity):
    molecule = Molecule.from_symbols(symbols, charge=0, multiplicity=multiplicity)
    return load(f"pyscf:{level}").surface(molecule)


def apart(length):
    return np.array([[0, 0, 0], [0, 0, length]])


def test_stretched_oxygen_reaches_its_stable_solution():
    (frame,) = read(CASES / "o2_140.xyz")
    energy = load("pyscf:hf/cc-pvdz").surface(frame.molecule).energy(frame.positions)
    assert energy / HARTREE == pytest.approx(-149.579367, abs=1e-6)


def test_hydroxyl_parts_smoothly_into_its_atoms():
    stretched = [frame.positions for frame in read(CASES / "oh_stretched.xyz")]
    scan = [apart(1.0), apart(1.5), apart(2.0), *stretched, apart(4.0)]
    energies = surface("hf/6-31g", "O H", 2).energy(scan)
    atoms = [surface("hf/6-31g", *atom).energy([[0, 0, 0]]) for atom in (("O", 3), ("H", 2))]
    assert (np.diff(energies) > 0).all()
    assert energies[3:] == pytest.approx([sum(atoms)] * 3, abs=0.01)


def test_the_lowest_of_several_minima_is_found_in_any_orientation_and_order():
    """From the usual guess, instabilities lead to a minimum 2.7 eV too high."""
    turned = Rotation.random(rng=1).apply(apart(2.0)) + 1
    energy = surface("hf/6-31g", "N O", 2).energy(apart(2.0))
    assert surface("hf/6-31g", "O N", 2).energy(turned) == pytest.approx(energy, abs=1e-6)
    atoms = [surface("hf/6-31g", *atom).energy([[0, 0, 0]]) for atom in (("N", 4), ("O", 3))]
    assert energy == pytest.approx(sum(atoms), abs=0.5)


def test_a_stable_excited_state_of_ethynyl_is_left_for_the_ground_state():
    lengths = np.array([1.24, 1.27, 1.30])
    scan = [[[0, 0, 0], [0, 0, length], [0, 0, length + 1.07]] for length in lengths]
    assert np.diff(surface("hf/6-31g", "C C H", 2).energy(scan)) == pytest.approx([0, 0], abs=0.12)


def test_a_stretched_triplet_couples_its_spins_in_the_lowest_way():
    """Methylene parts into a quartet and an atom of opposite spin, which the usual guess misses."""
    positions = np.array([[0, 0, 0], [1.08, 0, 0], [-1.25, 1.35, 0]])
    mol = gto.M(atom=list(zip("CHH", positions)), basis="6-31g", spin=2, verbose=0)
    usual = scf.UHF(mol).run()
    assert usual.stability(return_status=True)[2]
    assert surface("hf/6-31g", "C H H", 3).energy(positions) / HARTREE < usual.e_tot - 0.01


@pytest.mark.parametrize("length", [1.1, 1.6])
def test_a_singlet_stays_restricted_and_is_stable_by_pyscfs_own_analysis(length):
    mol = gto.M(atom=[("N", place) for place in apart(length)], basis="6-31g", verbose=0)
    field = scf.RHF(mol)
    stable_field.solve_stably(field)
    assert scf.stability.rhf_internal(field, with_symmetry=False, return_status=True)[1]
    assert field.e_tot == pytest.approx(field.energy_tot(field.make_rdm1()), abs=1e-9)
    is_lowered = field.e_tot < scf.RHF(mol).kernel() - 1e-3
    assert is_lowered == (length > 1.5)


def test_a_functional_is_followed_too():
    hydroxyl = surface("b3lyp/sto-3g,grid=0", "O H", 2)
    atoms = [surface("b3lyp/sto-3g,grid=0", *a).energy([[0, 0, 0]]) for a in (("O", 3), ("H", 2))]
    assert hydroxyl.energy(apart(2.6)) == pytest.approx(sum(atoms), abs=0.1)


@pytest.mark.parametrize("level", ["hf/6-31g", "mp2/6-31g", "ccsd(t)/sto-3g"])
def test_forces_belong_to_the_followed_solution(level, capfd):
    hydroxyl = surface(level, "O H", 2)
    behind, ahead = hydroxyl.energy([apart(1.798), apart(1.802)])
    force = hydroxyl.energy_and_forces(apart(1.8))[1][1, 2]
    assert force == pytest.approx((behind - ahead) / 0.004, abs=5e-4)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("level", "module", "limit", "message"),
    [
        ("hf/6-31g", orbital_rotations, "_MOST_PRODUCTS", "stable solution"),
        ("ccsd/6-31g", pyscf_correlation, "_MOST_CYCLES", "coupled-cluster equations"),
        ("mp2/6-31g", pyscf_correlation, "_MOST_RESPONSE_CYCLES", "response equations"),
    ],
)
def test_a_solver_that_runs_out_of_cycles_gives_no_label(
    level, module, limit, message, monkeypatch
):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(EvaluationError, match=message):
        surface(level, "F H", 1).labels(apart(0.92))


@pytest.mark.parametrize("level", ["ccsd/6-31g", "ccsd(t)/6-31g"])
@pytest.mark.parametrize("system", [("F H", 1), ("O H", 2)])
def test_unconverged_lambda_equations_give_no_label(level, system, monkeypatch):
    solve = ccsd_lambda.kernel

    def cut_short(*arguments, **options):
        given = inspect.signature(solve).bind(*arguments, **options).arguments
        return solve(**given | {"max_cycle": 2})

    monkeypatch.setattr(ccsd_lambda, "kernel", cut_short)
    with pytest.raises(EvaluationError, match="lambda"):
        surface(level, *system).labels(apart(0.95))
