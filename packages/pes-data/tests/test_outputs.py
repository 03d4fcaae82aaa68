"""Outputs of ORCA, Molpro, Psi4, CFOUR, Turbomole and xtb, as mock-ups of the lines that matter."""

import time
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pes_data import Dataset, InputError, Molecule, read
from pes_data.balance import check_balance
from pes_data.units import BOHR, HARTREE

CASES = Path(__file__).parent / "cases" / "outputs"
HYDROXYL = "O 0.000000 0.000000 0.000000\nH 0.000000 0.000000 0.970000\n"


@pytest.fixture
def output(tmp_path):
    def written(text, name="job.out", **options):
        (tmp_path / name).write_text(text)
        return read(tmp_path / name, **options)

    return written


def hartrees(data):
    return pytest.approx((data.energies / HARTREE).tolist(), abs=1e-8)


@pytest.mark.parametrize(
    ("name", "species", "energy"),
    [
        ("molpro2022_anion.out", ("HO", -1, 1), -75.395),
        ("orca_miniprint.out", ("HO", -1, 1), -74.057),
        ("orca_dummy.out", ("H2O", 0, 1), -74.963),
        ("psi4_mrcc.out", ("FH", 0, 1), -100.1151),
    ],
)
def test_state_atoms_and_energy(name, species, energy):
    data = read(CASES / name)
    assert (data.molecule.species, [energy]) == (species, hartrees(data))


def test_an_option_cannot_change_the_state_of_labels():
    with pytest.raises(InputError, match="computed with charge -1"):
        read(CASES / "orca_miniprint.out", charge=1)


def test_a_comment_that_names_a_program_is_no_output(output):
    data = output(f"2\nfrom Gaussian, Inc. charge=-1\n{HYDROXYL}", "a.xyz")
    assert data.molecule.species == ("HO", -1, 1)


def orca(keywords="B3LYP def2-SVP", blocks="", body="", atoms=HYDROXYL, is_printed=True):
    source = f"! {keywords}\n{blocks}\n* xyz -1 1\n{atoms}*\n****END OF INPUT****"
    echo = "".join(f"| {i + 1:2}> {line}\n" for i, line in enumerate(source.splitlines()))
    table = f"CARTESIAN COORDINATES (ANGSTROEM)\n-----\n{atoms}\n" if is_printed else ""
    return (
        f"* O   R   C   A *\n{echo}{table}{body}\nFINAL SINGLE POINT ENERGY  -75.700000\n"
        "****ORCA TERMINATED NORMALLY****\n"
    )


def test_orca_levels(output):
    same = [
        orca(),
        orca("def2-svp UKS b3lyp TightOpt Freq NBO PAL8", "%geom maxiter 9 end\n%maxcore 900"),
        orca("RKS B3LYP def2-SVP EnGrad TightSCF # D3BJ", "%scf\n MaxIter 500\nend"),
    ]
    assert {output(text).level for text in same} == {"B3LYP DEF2-SVP (ORCA)"}
    different = [
        orca(),
        orca("ROKS B3LYP def2-SVP"),
        orca(blocks='%cpcm smd true\n SMDsolvent "water" end'),
        orca(blocks='%cpcm smd true\n SMDsolvent "toluene" end'),
        orca(blocks="%scf efield 0, 0, 0.01 end"),
        orca(blocks='%pointcharges "site.pc"'),
        orca(blocks='%basis newecp O "SDD" end end'),
        orca(body="DE(CIS) = 0.2 Eh (Root  1)"),
        orca(body="DE(CIS) = 0.3 Eh (Root  2)"),
        orca("def2-SVP"),
        orca("CASSCF def2-SVP"),
        orca("def2-SVP", "%casscf nel 2 norb 2 end"),
        orca("def2-SVP", "%casscf nel 4 norb 4 end"),
        orca("def2-SVP", "%casscf nel 4 norb 4 end\n%mrci citype MRCI end"),
    ]
    assert len({output(text).level for text in different}) == len(different)
    reordered = orca("def2-SVP", "%casscf\n norb 2\n maxiter 99\n nel 2\nend")
    assert output(reordered).level == output(different[-3]).level


def test_orca_coordinates_and_isotopes_from_the_input(output):
    atoms = "O 0 0 0\nH 0 0 1.8 M = 2.014\nHe: 5 0 0\n"
    data = output(orca("HF Bohrs", atoms=atoms, is_printed=False))
    assert data[0].positions[1, 2] == pytest.approx(1.8 * BOHR)
    assert data.molecule == Molecule.from_symbols("O D", -1) and "GHOST" in data.level


def test_standard_atomic_weights_are_not_isotopes(output):
    table = (
        "CARTESIAN COORDINATES (A.U.)\n 0 O 8.0000 0 15.999 0. 0. 0.\n 1 H 1.0000 0 {} 0. 0. 1.\n"
    )
    assert output(orca(body=table.format(1.008))).molecule == Molecule.from_symbols("O H", -1)
    assert output(orca(body=table.format(2.014))).molecule == Molecule.from_symbols("O D", -1)


def test_a_failed_job_still_has_a_geometry(output):
    text = orca(body="SCF NOT CONVERGED AFTER 125 CYCLES")
    with pytest.raises(InputError, match="did not converge"):
        output(text)
    assert output(text, labels=False).molecule.species == ("HO", -1, 1)
    with pytest.raises(InputError, match="cut short"):
        output(text[: text.rindex("0.970000") - 4], labels=False)


ENGRAD = """#
# The current total energy in Eh
2
-75.7
0.0\n0.0\n0.01\n0.0\n0.0\n-0.01
8 0.0 0.0 0.0
1 0.0 0.0 1.8330343
"""


def test_an_engrad_file_asks_unless_its_output_is_beside_it(output, tmp_path):
    with pytest.raises(InputError, match="State the charge"):
        output(ENGRAD, "job.engrad")
    assert output(ENGRAD, "job.engrad", charge=-1).level == "(engrad)"
    (tmp_path / "job.out").write_text(orca().replace("-75.7", "-75.8"))
    with pytest.raises(InputError, match="State the charge"):
        output(ENGRAD, "job.engrad")
    (tmp_path / "job.out").write_text(orca())
    data = output(ENGRAD, "job.engrad")
    assert (data.molecule.charge, data.level) == (-1, "B3LYP DEF2-SVP (ORCA)")
    assert read(tmp_path).columns["source"].tolist() == ["job.out"]


def molpro(source="hf\nccsd(t)", results=" !CCSD(T) total energy -75.6\n", closing=-75.6):
    return f""" default implementation of scratch files=df
 basis=vdz
 {source}
 Commands initialized
 ***  PROGRAM SYSTEM MOLPRO  ***
 SETTING BASIS          =    VDZ
 ATOMIC COORDINATES
   1  O       8.00    0.000000000    0.000000000    0.000000000
   2  H1      1.00    0.000000000    0.000000000    1.830000000
 NUCLEAR CHARGE:                    9
 NUMBER OF ELECTRONS:       5+    5-
 !RHF STATE 1.1 Energy                -75.3
{results}
         LAST          HF-SCF
    {closing:.8f}    -75.30000000
 ****************
 Molpro calculation terminated
"""


def test_molpro_levels(output):
    plain = output(molpro("memory,9,m\nr=1.83\n{hf;wf,10,1,0;maxit,99}\nccsd(t)\nforces"))
    assert (plain.level, plain.molecule.charge) == ("CCSD(T)/CC-PVDZ (Molpro)", -1)
    sources = [
        "hf\nccsd(t)",
        "hf\n{ccsd(t);core}",
        "dkroll=1\nhf\nccsd(t)",
        "dip,,,0.01\nhf\nccsd(t)",
        "basis={default,vdz;o=avdz}\nhf\nccsd(t)",
        "{multi;occ,6;closed,1}\nccsd(t)",
        "{multi;occ,6;closed,2}\nccsd(t)",
    ]
    assert len({output(molpro(source)).level for source in sources}) == len(sources)


def test_molpro_agrees_with_its_closing_summary(output):
    both = " !CCSD(T)-F12a total energy -75.7\n !CCSD(T)-F12b total energy -75.6\n"
    data = output(molpro(results=both, closing=-75.7))
    assert (data.level, [-75.7]) == ("CCSD(T)-F12A/CC-PVDZ (Molpro)", hartrees(data))
    with pytest.raises(InputError, match="lower method is never taken"):
        output(molpro("hf\nmrcc,method=ccsdt", " Total CCSDT energy [au]: -75.6\n"))
    with pytest.raises(InputError, match="several energies"):
        output(molpro("hf", " !RHF STATE 1.1 Energy -75.31\n", -75.31))


def psi4(source, results="", atoms=HYDROXYL, reference="RHF"):
    rule = "-" * 74
    return f""" Psi4: An Open-Source Ab Initio Electronic Structure Package
  ==> Input File <==
{rule}
{source}
{rule}
    Geometry (in Angstrom), charge = -1, multiplicity = 1:
       Center   X   Y   Z
{atoms}
  ==> Primary Basis <==
  Basis Set: CC-PVDZ
  @{reference} Final Energy:   -75.3
{results}
*** Psi4 exiting successfully.
"""


def test_psi4_reads_what_was_asked(output):
    results = " * MP2 total energy = -75.5\n * CCSD total energy = -75.6\n"
    data = output(psi4("set basis cc-pvdz\nset scf maxiter 9\ne = gradient('ccsd')", results))
    assert (data.level, [-75.6]) == ("CCSD/CC-PVDZ (Psi4)", hartrees(data))
    for method in ("ccsdt(q)", "eom-ccsd", "mp2/cc-pv[dt]z"):
        with pytest.raises(InputError, match="lower method is never taken"):
            output(psi4(f"energy('{method}')", results))
    with pytest.raises(InputError, match="lower method is never taken"):
        output(psi4("", " Total novel energy -75.9\n"))
    settings = [
        "",
        "set freeze_core true",
        "set {\n relativistic x2c\n}",
        "set_options({'pcm': 1})",
    ]
    levels = {output(psi4(f"{line}\nenergy('ccsd')", results)).level for line in settings}
    levels.add(output(psi4("energy('ccsd')", results, reference="ROHF")).level)
    assert len(levels) == len(settings) + 1


@pytest.mark.parametrize("label", ["Gh(He)", "HE(Gh)"])
def test_psi4_ghosts_are_not_atoms(label, output):
    data = output(psi4("energy('scf')", atoms=f"{HYDROXYL}{label} 3.0 0.0 0.0\n"))
    assert (data.molecule.formula, data.level) == ("HO", "HF/CC-PVDZ, GHOST ATOMS (Psi4)")


def test_cfour_levels(output, shared_data):
    text = (shared_data / "inputs" / "water_cfour_opt.c4").read_text()
    frozen = text.replace("IFROCO         OFF", "IFROCO         ON ")
    assert output(frozen).level == output(text).level.replace(" (", ", FROZEN CORE (")


def turbomole(program, body):
    return f""" {program} (host) : TURBOMOLE rev. V7.5.0
        atomic coordinates            atom    charge  isotop
   0.00000000    0.00000000    0.00000000    o      8.000     0
   0.00000000    0.00000000    1.83000000    h      1.000     0
   type   atoms  prim   cont   basis
    o        1     24     14   def2-SVP   [3s2p1d|7s4p1d]
    h        1      7      5   def2-SVP   [2s1p|4s1p]
   -----
{body}
   ****  {program} : all done  ****
"""


CATION = """ |  total energy      =    -75.00000000000  |
                          charge
 ------------------------------
           9.000000      -8.000000       1.000000
 a-b                                     2.000000
"""
GRADIENT = """$grad
  cycle =      1    SCF energy =      -75.0000000000   |dE/dxyz| =  0.01
    0.0  0.0  0.00  o
    0.0  0.0  1.83  h
  0.0D+00  0.0D+00  0.1D-01
  0.0D+00  0.0D+00  -.1D-01
$end
"""
CONTROL = """$atoms
o  1  \\
   basis =o def2-SVP
h  2  \\
   basis =h def2-SVP \\
   mass =2.0141
$alpha shells
 a1      1-3    ( 1 )
 e1      1      ( 1 )
$beta shells
 a1      1-3    ( 1 )
$dft
   functional b3-lyp
$end
"""


def test_turbomole_cations_and_functionals(output, tmp_path):
    with pytest.raises(InputError, match="State the charge"):
        output(GRADIENT, "gradient")
    (tmp_path / "control").write_text(CONTROL)
    from_control = output(GRADIENT, "gradient")
    assert from_control.molecule == Molecule.from_symbols("O D", 1, 3)
    hybrid, pure = (
        output(turbomole("dscf", f" density functional\n -----\n {name}\n{CATION}"))
        for name in ("Becke-3-Parameter hybrid functional: B3-LYP", "B-P86 functional")
    )
    assert hybrid.molecule == from_control.molecule
    assert hybrid.level == from_control.level == "B3-LYP/DEF2-SVP (Turbomole)"
    assert pure.level == "B-P/DEF2-SVP (Turbomole)"


def test_a_turbomole_folder_gives_its_last_method(output, tmp_path):
    output(turbomole("dscf", CATION), "dscf.out")
    occupied = "  frozen occupied :  1  1\n  active occupied :  4  2\n"
    output(turbomole("ricc2", occupied + " *   Final MP2 energy  :  -75.2  *"), "ricc2.out")
    (tmp_path / "escf.out").write_text(turbomole("escf", ""))
    data = read(tmp_path)
    assert (data.level, [-75.2]) == ("MP2/DEF2-SVP, FROZEN CORE (Turbomole)", hartrees(data))
    assert data.molecule.species == ("HO", 1, 3)
    with pytest.raises(InputError, match="RIRPA"):
        output(turbomole("dscf", CATION) + turbomole("rirpa", "RPA total = -75.4"))


def test_an_xtb_folder_with_frequencies(tmp_path):
    files = {
        "start.xyz": "2\n\nO 0 0 0\nH 0 0 1.1\n",
        "xtbopt.xyz": f"2\n energy: -4.68 gnorm: 0.0001 xtb: 6.7.1\n{HYDROXYL}",
        "g98.out": " Entering Gaussian System\n frequency output generated by the xtb code\n"
        "   Standard orientation:\n 1 8 0 0.0 0.0 0.0\n 2 1 0 0.0 0.0 0.97\n -----\n",
        ".CHRG": "-1\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    data = read(tmp_path)
    assert (data.molecule.species, [-4.68]) == (("HO", -1, 1), hartrees(data))
    (tmp_path / "run.log").write_text(
        "| x T B |\n * Solvation model: ALPB\n   Solvent  water\n : Hamiltonian GFN1-xTB :\n"
        ":: total charge 1.0 e ::\n : unpaired electrons 2 :\n| TOTAL ENERGY -4.68 Eh |\n"
    )
    data = read(tmp_path)
    assert (data.molecule.species, data.level) == (("HO", 1, 3), "GFN1-XTB, ALPB(WATER) (xtb)")


def test_an_xtb_optimisation_keeps_its_charge(tmp_path):
    (tmp_path / "start.xyz").write_text("2\n\nO 0 0 0\nH 0 0 1.1\n")
    (tmp_path / "run.log").write_text(
        "program call : xtb start.xyz --opt --chrg -1\n : Hamiltonian GFN2-xTB :\n"
        f"final structure:\n======\n2\n xtb: 6.7.1\n{HYDROXYL}\n:: total charge -1.0 e ::\n"
        "| TOTAL ENERGY -4.68 Eh |\n * finished run\n"
    )
    data = read(tmp_path)
    assert (data.molecule.species, [-4.68]) == (("HO", -1, 1), hartrees(data))
    assert data[0].positions[1, 2] == 0.97


def test_balance_forgives_grids_but_not_fixed_atoms_or_another_orientation():
    positions = np.array([[0.0, 0.0, 0.0], [0.0, 0.76, -0.59], [0.0, -0.76, -0.59]])
    bond = positions[1] - positions[0]

    def check(forces):
        check_balance(Dataset.from_arrays(Molecule([8, 1, 1]), [positions], [0.0], [forces]))

    check([[0.0, 0.02, 0.0], [0.2, 0.0, 0.01], [0.01, 0.01, 0.0]])
    with pytest.raises(InputError, match="net force"):
        check([np.zeros(3), 0.25 * bond, [0.01, 0.0, 0.0]])
    with pytest.raises(InputError, match="net torque"):
        check(Rotation.from_rotvec([1.0, 0.0, 0.0]).apply([-bond, bond, np.zeros(3)]))


@pytest.mark.parametrize("filler", [" " * 900, "1.0 " * 200, "-" * 70, "%a {(", "*cfour( set {"])
def test_long_outputs_of_nonsense_are_refused_quickly(filler, output):
    starts = [orca()[:60], molpro()[:130], psi4("")[:170], " Gaussian, Inc.\n ---\n #p"]
    began = time.process_time()
    for start in [*starts, "CFOUR Control Parameters", turbomole("dscf", "")[:50]]:
        with pytest.raises(InputError):
            output(start + f"\n{filler}x" * (200_000 // len(filler)))
    assert time.process_time() - began < 10
