import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from pyscf import cc, gto, lib, scf

from pes_core import TransientError, load, memory, threads
from pes_data import InputError, Molecule, read
from pes_data.units import BOHR, HARTREE
from pes_reference import pyscf_methods
from pes_reference.pyscf_bases import core_potential

WATER = (
    Molecule.from_symbols("O H H"),
    np.array([[0, 0, 0.12], [0, 0.76, -0.47], [0.1, -0.8, -0.5]]),
)
AMINO = Molecule.from_symbols("N H H", multiplicity=2), WATER[1]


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


def test_a_doubtful_state_is_asked_for():
    for name in ("pyscf:hf/sto-3g", "xtb"):
        with pytest.raises(InputError, match="odd number of electrons"):
            load(name).surface(Molecule([8, 1]))


def energy_of(name, molecule=None, positions=None):
    """In hartree; by default, of hydrogen fluoride."""
    if molecule is None:
        (frame,) = read(Path(__file__).parent / "cases" / "hf.xyz")
        molecule, positions = frame.molecule, frame.positions
    return load(f"pyscf:{name}").surface(molecule).energy(positions) / HARTREE


@pytest.mark.parametrize(
    ("basis", "core"),
    [
        ("ccecp-cc-pvdz", "ccecp"),
        ("unc-ccECP_cc-pVDZ", "ccecp"),
        ("bfd-vdz", "bfd"),
        ("sbkjc", "sbkjc"),
        ("crenbl", "crenbl"),
        ("qavg-vszps", "ecp-q-vszp"),
    ],
)
def test_a_valence_basis_brings_its_core_potential(basis, core):
    mol = gto.M(atom="F 0 0 0; H 0 0 0.92", basis=basis, ecp=core, verbose=0)
    energy = energy_of(f"hf/{basis}")
    assert energy == pytest.approx(scf.RHF(mol).kernel(), abs=1e-7)
    assert energy == pytest.approx(-24.59, abs=0.005 if core == "ccecp" else 0.2)
    assert "core potentials" in load(f"pyscf:hf/{basis}").level


@pytest.mark.parametrize(
    ("basis", "symbol", "n_core"),
    [
        ("def2-svp", "Xe", 28),
        ("def2-mtzvp", "Xe", 28),
        ("aug-cc-pvdz-pp", "Zn", 10),
        ("cc-pwcvdz-pp", "Zn", 10),
        ("ccpvdzpp", "Kr", 10),
        ("lanl2dz", "Ar", 10),
        ("stuttgart", "Ar", 10),
        ("crenbs", "Zn", 18),
        ("ccecp-he-cc-pvdz", "Ar", 2),
    ],
)
def test_each_family_replaces_its_published_core(basis, symbol, n_core):
    assert core_potential(basis, symbol)[0] == n_core


@pytest.mark.parametrize(
    ("basis", "symbol"),
    [("gth-dzvp", "Ne"), ("cc-pvdz-pp-nr", "Zn"), ("minao", "Xe"), ("pob-tzvp-rev2", "Cd")],
)
def test_a_valence_basis_without_a_known_core_potential_is_refused(basis, symbol):
    with pytest.raises(InputError, match="core"):
        load(f"pyscf:hf/{basis}").surface(Molecule.from_symbols(symbol))


@pytest.mark.parametrize(
    ("symbol", "basis", "core", "n_frozen"),
    [("Ne", "ccecp-cc-pvdz", "ccecp", 0), ("Xe", "def2-svp", "def2-svp", 4)],  # Xe: 4s and 4p
)
def test_only_what_a_core_potential_leaves_is_frozen(symbol, basis, core, n_frozen):
    field = scf.RHF(gto.M(atom=symbol, basis=basis, ecp=core, verbose=0)).run()
    energy = energy_of(f"ccsd/{basis}", Molecule.from_symbols(symbol), [[0, 0, 0]])
    assert energy == pytest.approx(cc.CCSD(field, frozen=n_frozen).run().e_tot, abs=1e-6)


@pytest.mark.parametrize("name", ["hf/cc-pvdz", "hf/def2-svp", "hf/lanl2dz", "hf/cc-pvdz-pp"])
def test_levels_that_were_right_keep_their_text(name):
    assert re.fullmatch(rf"pyscf:{name} \(PySCF [\d.]+\)", load(f"pyscf:{name}").level)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("b97-d b97d wb97xd otpss-d", "leave out its dispersion"),
        ("pbe0-2 pbe0-dh b2plyp wb97x-2 blyp-pbe b3lyp-d", "no method of this name"),
        ("b97-3c b973c r2scan-3c hf-3c", "composite"),
        ("b97-d3bj wb97x-d4", "another functional"),
        ("beefvdw scan_rvv10", "nonlocal correlation"),
        ("lda b88 vwn5", "alone"),
        ("402 2*pbe pbe+pbe", "formula"),
        ("camyb3lyp scanl gga_x_lb", "form of"),
        ("pbe0-13", "Write pbe0_13"),
    ],
)
def test_functionals_that_pyscf_would_misread_are_refused(names, message):
    for name in names.split():
        with pytest.raises(InputError, match=message):
            load(f"pyscf:{name}/sto-3g").surface(WATER[0])


def test_functionals_that_it_reads_rightly_are_taken():
    for name in ("b3lyp", "pbe0", "m06-2x", "cam-b3lyp", "wb97m-v", "b97-1", "r2scan", "svwn"):
        assert load(f"pyscf:{name}/sto-3g").surface(WATER[0]).has_dipole
    spelt_out = energy_of("gga_x_b88+gga_c_lyp/sto-3g,grid=0")
    assert spelt_out == pytest.approx(energy_of("blyp/sto-3g,grid=0"), abs=1e-8)


def test_threads_and_memory_are_those_allowed(monkeypatch):
    seen = []
    solve = pyscf_methods.solve_stably

    def watched(field):
        seen.append((lib.num_threads(), field.max_memory))
        solve(field)

    monkeypatch.setattr(pyscf_methods, "solve_stably", watched)
    monkeypatch.delenv("PYSCF_MAX_MEMORY", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(threads, "_requested", None)
    monkeypatch.setattr(memory, "_share", 1e9)
    with lib.with_omp_threads(3):
        energy_of("hf/sto-3g")
        monkeypatch.setenv("PYSCF_MAX_MEMORY", "1234")
        monkeypatch.setattr(threads, "_requested", 2)
        energy_of("hf/sto-3g")
    assert seen == [(1, 600), (2, 1234)]


def test_a_calculation_too_large_for_the_memory_is_refused_at_once(monkeypatch):
    monkeypatch.setenv("PYSCF_MAX_MEMORY", "2000")
    chain = np.outer(np.arange(30), [0, 0, 1.3])
    with pytest.raises(TransientError, match="needs at least"):
        energy_of("ccsd/cc-pvtz", Molecule([6] * 30), chain)


def test_unusable_scratch_space_is_a_failure_that_may_pass(monkeypatch, tmp_path):
    monkeypatch.setattr(lib.param, "TMPDIR", str(tmp_path / "missing"))
    with pytest.raises(TransientError, match="scratch"):
        load("pyscf:ccsd/sto-3g").surface(WATER[0]).labels(WATER[1])


def test_a_full_disk_is_refused_before_anything_is_written(monkeypatch):
    full = shutil.disk_usage(".")._replace(free=2048)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: full)
    with pytest.raises(TransientError, match="scratch space"):
        load("pyscf:ccsd/sto-3g").surface(WATER[0]).labels(WATER[1])
