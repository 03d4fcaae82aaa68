"""pes freq, and the rotational constants of pes dmc."""

import json

import numpy as np
import pytest

from pes_core import load
from pes_data import Molecule, read_geometry
from pes_data.units import BOHR, WAVENUMBER
from pes_vpt import anharmonic_spectrum

CHARGES = """
import numpy as np
from ase.calculators.morse import MorsePotential


class Charged(MorsePotential):
    implemented_properties = ["energy", "forces", "dipole"]

    def calculate(self, atoms=None, *rest):
        super().calculate(atoms, *rest)
        self.results["dipole"] = np.array([0.4, -0.4]) @ self.atoms.positions


calculator = Charged(epsilon=5.0, r0=1.0, rho0=2.0, rcut1=5, rcut2=6)
"""


def test_a_calculator_with_fixed_charges_has_the_closed_forms(shell):
    (shell.folder / "charges.py").write_text(CHARGES)
    (shell.folder / "hf.xyz").write_text("2\n\nH 0 0 0\nF 0.6 0.8 0\n")
    found = shell.json(
        "pes", "freq", "python:charges:calculator", "hf.xyz", "--molden", "hf.molden"
    )
    masses = Molecule([1, 9]).masses
    reduced = masses.prod() / masses.sum()
    debyes = 0.4 * 4.803205
    assert found["intensities_km_per_mol"] == pytest.approx([42.2561 * debyes**2 / reduced], 1e-4)
    assert found["equilibrium_rotational_constants_cm1"] == pytest.approx(
        [16.85763 / reduced], 1e-5
    )
    (motion,) = np.array(found["mode_vectors"])
    assert masses @ motion == pytest.approx(0, abs=1e-9)

    sections = (shell.folder / "hf.molden").read_text().split("[")[2:]
    frequencies, atoms, vectors, strengths = (part.splitlines()[1:] for part in sections)
    assert float(frequencies[0]) == pytest.approx(found["frequencies_cm1"][0], abs=1e-4)
    assert np.loadtxt(atoms, usecols=(1, 2, 3))[1] * BOHR == pytest.approx([0.6, 0.8, 0])
    assert np.loadtxt(vectors[1:]) == pytest.approx(motion, abs=1e-7)
    assert float(strengths[0]) == pytest.approx(found["intensities_km_per_mol"][0], abs=1e-4)


def test_a_floppy_mode_is_named_everywhere(shell):
    shell.text("pes", "opt", "xtb", "[OH][OH]", "-o", "h2o2.xyz")
    found = shell.json("pes", "freq", "xtb", "h2o2.xyz", "--anharmonic", "--report", "h2o2.html")
    assert found["fundamentals_cm1"][0] is None and found["floppy_modes"][0]["mode"] == 0
    assert "Mode 0" in found["warnings"][0]
    assert "Mode 0" in (shell.folder / "h2o2.html").read_text()


def test_a_study_gives_the_high_levels_own_spectrum(shell, examples):
    start = read_geometry(examples / "ammonia.xyz")
    truth = anharmonic_spectrum(load("xtb:gfn1").surface(start.molecule), start.positions)
    options = ("--anharmonic", "--high", "xtb:gfn1", "--budget", 25, "-o", "nh3", "--threads", 1)
    found = shell.json("pes", "freq", "xtb", examples / "ammonia.xyz", *options)
    assert json.loads((shell.folder / "nh3/result.json").read_text()) == found
    assert max(found["fundamental_errors_cm1"]) < 5
    for values, errors, wanted in (
        ("fundamentals_cm1", "fundamental_errors_cm1", truth.fundamentals),
        ("anharmonic_zpe_cm1", "anharmonic_zpe_error_cm1", truth.zero_point_energy),
        ("rotational_constants_cm1", "rotational_constant_errors_cm1", truth.rotational_constants),
    ):
        assert np.all(np.abs(found[values] - wanted / WAVENUMBER) < 3 * np.array(found[errors]))
    for band, wanted in zip(found["combinations"], truth.combinations, strict=True):
        assert abs(band["wavenumber_cm1"] - wanted.energy / WAVENUMBER) < 3 * band["error_cm1"]
