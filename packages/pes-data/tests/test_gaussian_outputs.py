"""Gaussian's outputs, as mock-ups that keep only the lines which matter."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pes_data import InputError, read
from pes_data.units import BOHR, HARTREE

CASES = Path(__file__).parent / "cases" / "outputs"
WATER = np.array([[0.0, 0.0, 0.117], [0.0, 0.757, -0.469], [0.0, -0.8, -0.469]])
TURN = Rotation.from_rotvec([0.3, 1.0, 0.5]).as_matrix()
# A stretch of one bond, in hartree/bohr.
FORCES = 0.05 * np.array([WATER[0] - WATER[1], WATER[1] - WATER[0], np.zeros(3)])
END = " Normal termination of Gaussian 16.\n"
RULE = " " + "-" * 70 + "\n"


def table(title, positions=WATER, numbers=(8, 1, 1), kinds=(0, 0, 0)):
    lines = (
        f" {i + 1:6} {z:10} {kind:11} {x[0]:15.6f} {x[1]:11.6f} {x[2]:11.6f}\n"
        for i, (z, kind, x) in enumerate(zip(numbers, kinds, positions))
    )
    return f"        {title} orientation:\n{RULE} Center Atomic\n{RULE}{''.join(lines)}{RULE}"


def forces(values=FORCES, preamble=" ***** Axes restored to original set *****\n"):
    lines = (f" {i + 1} 1 {x:15.9f} {y:15.9f} {z:15.9f}\n" for i, (x, y, z) in enumerate(values))
    return f"{preamble}{RULE} Center Atomic  Forces (Hartrees/Bohr)\n{RULE}{''.join(lines)}{RULE}"


def scf(energy=-76.4, name="RB3LYP"):
    return f" SCF Done:  E({name}) =  {energy:.9f}     A.U. after    9 cycles\n"


def link(route, body=None, state=(0, 1), geometry=None, basis="6-31G(d)"):
    wrapped = "".join(f" {route[i : i + 70]}\n" for i in range(0, len(route), 70))
    return (
        f"{RULE}{wrapped}{RULE} 1/38=1/1;\n Charge = {state[0]} Multiplicity = {state[1]}\n"
        f"{geometry or table('Input')} Standard basis: {basis} (6D, 7F)\n{body or scf()}{END}"
    )


@pytest.fixture
def output(tmp_path):
    def written(*links, **options):
        (tmp_path / "job.log").write_text(" Entering Gaussian System\n" + "".join(links))
        return read(tmp_path / "job.log", **options)

    return written


def test_ccsd_is_not_read_as_its_fourth_order_start():
    data = read(CASES / "g09_ccsd.log")
    assert (data.level, data[0].energy / HARTREE) == (
        "CCSD/6-31G (Gaussian)",
        pytest.approx(-100.1144),
    )


def test_deuterium_is_kept(output, tmp_path):
    assert read(CASES / "g_deuterium.log").molecule.masses[0] == pytest.approx(2.014101778)
    weights = " AtmWgt=  15.9949146   1.0078250   1.0078250\n"
    plain = output(link("# b3lyp/6-31g*")).molecule
    assert output(link("# b3lyp/6-31g*", weights + scf())).molecule == plain
    echo = " O 0. 0. 0.\n H(Iso=3) 0. 0. 1.\n H 0. 1. 0.\n\n" + table("Input")
    assert output(link("# b3lyp/6-31g*", geometry=echo)).molecule.masses[1:] == pytest.approx(
        [3.016049, 1.007825]
    )


@pytest.mark.parametrize(
    "route",
    [
        "#p b3lyp/6-31g(d)",
        "#force B3LYP/6-31G*",
        "# 6-31G* opt = (ts, calcfc) nosymm, RB3LYP int(grid=fine) scf=xqc IOp(2/9=2000) freq",
        "#N Pop=Full GFInput #B3LYP/6-31G(d) SCFCyc=600 Geom=Connectivity",
    ],
)
def test_the_kind_of_job_is_not_of_the_level(route, output):
    assert output(link(route)).level == "B3LYP/6-31G(D) (Gaussian)"


def test_whatever_changes_the_energy_changes_the_level(output):
    extras = [
        "",
        "em=gd3",
        "empiricaldispersion=gd3bj",
        "scrf",
        "scrf=(smd)",
        "scrf=(solvent=toluene)",
        "scrf(cpcm,solvent=toluene)",
        "field=x+10",
        "field=x+20",
        "int=dkh",
        "5d",
        "pseudo=lanl2",
        "iop(3/76=0500005000)",
        "charge",
        "keywordoftomorrow",
    ]
    levels = {output(link(f"# b3lyp/6-31g* {extra}")).level for extra in extras}
    levels.add(output(link("# rob3lyp/6-31g*", scf(name="ROB3LYP"), (1, 2))).level)
    levels.add(output(link("# ub3lyp/6-31g* guess=mix", scf(name="UB3LYP"))).level)
    assert len(levels) == len(extras) + 2
    assert output(link("# ub3lyp/6-31g*", scf(name="UB3LYP"), (1, 2))).level in levels
    assert (
        output(link("# b3lyp/6-31g* scrf=(iefpcm,solvent=water) EmpiricalDispersion=GD3")).level
        == output(link("# em(gd3) scrf b3lyp/6-31g*")).level
    )


def test_roots_and_frozen_cores_are_of_the_level(output):
    excited = scf() + " Total Energy, E(TD-HF/TD-DFT) =  -76.1\n"
    first, second = (output(link(f"# td(root={n}) b3lyp/6-31g*", excited)) for n in (1, 2))
    assert first.level != second.level and first[0].energy == pytest.approx(-76.1 * HARTREE)
    older = scf() + " Excited State   1:      Singlet-A      8.0000 eV  154.98 nm\n"
    data = output(link("# td(nstates=9) b3lyp/6-31g*", older))
    assert (data.level, data[0].energy) == (first.level, pytest.approx(-76.4 * HARTREE + 8))
    mp2 = scf(-76.0, "RHF") + " E2 = -0.2D+00 EUMP2 = -0.762D+02\n"
    assert output(link("# mp2/6-31g*", mp2)).level == "MP2/6-31G(D) (Gaussian)"
    assert output(link("# mp2=full/6-31g*", mp2)).level == "MP2/6-31G(D), FULL (Gaussian)"


@pytest.mark.parametrize(
    "route",
    [
        "cbs-qb3",
        "ccsd(t)/6-31g*",
        "sac-ci/6-31g*",
        "casscf(2,2) 6-31g*",
        "hf/6-31g* counterpoise=2",
    ],
)
def test_a_method_that_is_not_understood_gives_only_its_geometry(route, output):
    job = link(f"# {route}", scf(-76.0, "RHF"))
    with pytest.raises(InputError, match="lower method is never taken"):
        output(job)
    np.testing.assert_allclose(output(job, labels=False)[0].positions, WATER)


def test_frequencies_after_an_optimisation_keep_its_level(output):
    first = link("# opt freq b3lyp/6-31g* em=gd3bj scrf=smd", scf() + forces())
    second = link("#N Geom=AllCheck Guess=TCheck SCRF=Check GenChk RB3LYP/6-31G(d) Freq")
    data = output(first, second)
    assert (len(data), data.level) == (1, "B3LYP/6-31G(D), GD3BJ, SMD(WATER) (Gaussian)")
    np.testing.assert_allclose(data[0].forces, FORCES * HARTREE / BOHR, atol=1e-6)
    with pytest.raises(InputError, match="cut short"):
        output(first, second.removesuffix(END))


def test_two_bases_in_one_file(output):
    small = link("# b3lyp/6-31g*", scf(-76.40) + forces())
    data = output(small, link("# b3lyp/cc-pvtz", scf(-76.46), basis="CC-pVTZ"))
    assert (data.level, data[0].forces) == ("B3LYP/CC-PVTZ (Gaussian)", None)
    assert data.energies / HARTREE == pytest.approx([-76.46])
    elsewhere = table("Input", 1.05 * WATER)
    with pytest.raises(InputError, match="mixes levels"):
        output(small, link("# b3lyp/cc-pvtz", geometry=elsewhere, basis="CC-pVTZ"))


def test_each_link_has_its_own_state(output):
    links = link("# b3lyp/6-31g*"), link("# b3lyp/6-31g*", scf(-75.9, "UB3LYP"), (1, 2))
    assert [frame.molecule.species for frame in output(*links)] == [("H2O", 0, 1), ("H2O", 1, 2)]
    with pytest.raises(InputError, match="computed with charge 0"):
        output(links[0], charge=1)
    assert output(links[0], charge=1, labels=False).molecule.species == ("H2O", 1, 2)


def test_finite_fields_do_not_replace_the_energy(output):
    body = scf(-76.4) + forces() + scf(-76.401) + forces(2 * FORCES) + scf(-76.399)
    frame = output(link("# b3lyp/6-31g* polar=numerical", body))[0]
    assert frame.energy == pytest.approx(-76.4 * HARTREE)
    np.testing.assert_allclose(frame.forces, FORCES * HARTREE / BOHR, atol=1e-6)


def test_an_scf_that_recovers_is_read(output):
    failed = " >>>>>>>>>> Convergence criterion not met.\n" + scf(-76.3)
    data = output(link("# b3lyp/6-31g* scf=xqc", failed + scf(-76.4)))
    assert data[0].energy == pytest.approx(-76.4 * HARTREE)
    with pytest.raises(InputError, match="did not converge"):
        output(link("# b3lyp/6-31g* iop(5/13=1)", failed))


def test_the_archive_entry_must_agree(output):
    archive = " 1\\1\\HOST\\SP\\RB3LYP\\6-31G(d)\\\\0,1\\\\Version=G16\\H\n F=-76.5\\RMSD=0\\\\@\n"
    assert len(output(link("# b3lyp/6-31g*", scf(-76.5) + archive))) == 1
    with pytest.raises(InputError, match="archive entry"):
        output(link("# b3lyp/6-31g*", scf(-76.4) + archive))


def test_forces_meet_their_orientation(output):
    standard = table("Standard", WATER @ TURN)
    echo = "".join(f" {name} {x:.6f} {y:.6f} {z:.6f}\n" for name, (x, y, z) in zip("OHH", WATER))
    for geometry, printed in (
        (echo + standard, forces()),
        (table("Input") + standard, forces(FORCES @ TURN, preamble="")),
    ):
        frame = output(link("# b3lyp/6-31g* force", scf() + printed, geometry=geometry))[0]
        np.testing.assert_allclose(frame.positions, WATER, atol=1e-6)
        np.testing.assert_allclose(frame.forces, FORCES * HARTREE / BOHR, atol=1e-4)


def test_dummies_are_dropped_and_ghosts_change_the_level(output):
    centres = np.vstack([WATER, [3.0, 0.0, 0.0]])
    dummy, ghost = (
        output(link("# b3lyp/6-31g*", geometry=table("Input", centres, (8, 1, 1, z), kinds)))
        for z, kinds in ((-1, (0, 0, 0, 0)), (8, (0, 0, 0, 1000)))
    )
    assert dummy.molecule == ghost.molecule and dummy.molecule.formula == "H2O"
    assert ghost.level == dummy.level.replace(" (", ", GHOST ATOMS (")
