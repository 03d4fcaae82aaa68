import numpy as np
import pytest

from pes_core import load
from pes_data import InputError, Molecule
from pes_data.units import BOHR, HARTREE

WATER = (
    Molecule.from_symbols("O H H"),
    np.array([[0, 0, 0.12], [0, 0.76, -0.47], [0.1, -0.8, -0.5]]),
)
AMINO = Molecule.from_symbols("N H H"), WATER[1]


def test_hydrogen_matches_szabo_and_ostlund():
    """STO-3G at 1.4 bohr: Hartree-Fock, second order, and full CI, which CCSD is here."""
    h2, positions = Molecule([1, 1]), [[0, 0, 0], [0, 0, 1.4 * BOHR]]
    found = [
        load(f"pyscf:{m}/STO-3G").surface(h2).energy(positions) for m in ("HF", "mp2", "ccsd(t)")
    ]
    assert np.array(found) / HARTREE == pytest.approx([-1.1167, -1.1299, -1.1373], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "system"),
    [
        ("mp2/6-31g", WATER),
        ("mp2/6-31g", AMINO),
        ("ccsd(t)/6-31g", WATER),
        ("ccsd(t)/6-31g", AMINO),
        ("bmk/sto-3g,epsilon=10,grid=1", AMINO),
    ],
)
def test_forces_are_slopes_of_the_energy(name, system, capfd):
    surface, positions = load(f"pyscf:{name}").surface(system[0]), system[1]
    shift = 1e-3 * np.random.default_rng(0).normal(size=(3, 3))
    ahead, behind = surface.energy([positions + shift, positions - shift])
    work = np.sum(surface.energy_and_forces(positions)[1] * shift)
    assert work == pytest.approx((behind - ahead) / 2, abs=5e-7)
    assert capfd.readouterr().out == ""


def test_a_solvent_lowers_an_anion_by_about_the_born_energy():
    fluoride = Molecule([9], charge=-1)
    gas, wet = (
        load(f"pyscf:hf/6-31g{o}").surface(fluoride).energy([[0, 0, 0]])
        for o in ("", ",epsilon=80")
    )
    assert gas - wet == pytest.approx(14.4 / (2 * 1.2 * 1.47), rel=0.05)


def test_names():
    potential = load("pyscf:MP2/6-31G(d,p),frozen_core=false")
    assert load(potential.name).level == potential.level != load("pyscf:mp2/6-31g(d,p)").level
    for name in (
        "mp2",
        "hf/../basis.dat",
        "mp2/sto-3g,epsilon=4",
        "hf/nonesuch",
        "nonesuch/sto-3g",
    ):
        with pytest.raises(InputError):
            load(f"pyscf:{name}").surface(WATER[0])
