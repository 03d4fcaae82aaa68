"""Does `pes instanton xtb`, with defaults, agree with methods that share no code with it?

    python tests/benchmarks/tunnelling_checks.py [--cache FOLDER] [NAME ...]

Four atoms are solved on a grid in all six vibrations, and larger molecules along one coordinate.
A refusal is true if that coordinate's ground level lies near or above its barrier. Energies are
in cm⁻¹. The difference is given in our error bars alone, and then in those of both sides together.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from adiabatic_scan import (
    BOHR,
    DoubleWell,
    Molecule,
    Pucker,
    Rock,
    Torsion,
    Umbrella,
    relaxed,
    spectrum,
)
from ase.data import chemical_symbols
from four_atom_grid import Chain, Grid, Pyramid

# One coordinate misses corner cutting, which matters less in a torsion, and all anharmonicity of
# the other modes. These shares are judgements; the rows with a grid show how far they hold.
ROTOR_ERROR = 0.10
DOUBLE_WELL_ERROR = 0.25
POINTS_ACROSS = 7  # the grid's error is the change from one fewer
FIT_ERROR = 0.002  # what a lower degree and fewer slices change in the methyl anion's splitting


@dataclass
class Case:
    name: str
    kind: str
    smiles: str
    coordinate: Torsion | DoubleWell
    shape: Pyramid | Chain | None = None
    deuterated: tuple = ()
    conformer: float | None = None  # degrees of the coordinate, if not the well that SMILES gives
    motion: str = ""  # the rearrangement that the coordinate follows, if not the main one
    levels: tuple = ()  # to compare in place of a splitting, where the wells are unequal


XH3 = (0, 1, 2, 3)
METHYL = (2, 3, 4)
CASES = [
    Case("NH2D", "inversion, isotopic", "N", Umbrella(XH3, 45), Pyramid(48), deuterated=(1,)),
    Case("hydronium", "inversion, cation", "[OH3+]", Umbrella(XH3, 42), Pyramid(46)),
    Case("methyl anion", "inversion, anion", "[CH3-]", Umbrella(XH3, 48), Pyramid(50)),
    Case("disulfane", "torsion, chiral", "SS", Torsion((2,), (0, 1), (3,), 1, 19), Chain()),
    Case("methanethiol", "torsion, 3 wells", "CS", Torsion(METHYL, (0, 1), (5,), 3)),
    Case("ethane", "torsion, 3 wells", "CC", Torsion(METHYL, (0, 1), (5, 6, 7), 3)),
    Case(
        "methylamine",
        "torsion, 6 wells",
        "CN",
        Torsion(METHYL, (0, 1), (5, 6), 3),
        motion="torsion",
    ),
    Case(
        "CH2DOH",
        "unequal wells",
        "CO",
        Torsion(METHYL, (0, 1), (5,), 1, 19),
        deuterated=(2,),
        levels=(1, 2),
    ),
    Case(
        "gauche ethanol", "OH torsion", "CCO", Torsion((0, 6, 7), (1, 2), (8,), 1, 19), conformer=60
    ),
    Case("vinyl", "rocking, radical", "[CH]=C", Rock((2, 0, 1, 3, 4), 80)),
    Case("cyanamide", "inversion", "NC#N", Umbrella((0, 1, 3, 4), 40)),
    Case("cyclobutane", "ring", "C1CCC1", Pucker((0, 1, 2, 3), 36, 10)),
    Case(
        "nitromethane",
        "torsion, 6 wells",
        "C[N+](=O)[O-]",
        Torsion((4, 5, 6), (0, 1), (2, 3), 6, 4),
    ),
    Case("ethyl", "torsion, radical", "C[CH2]", Torsion(METHYL, (0, 1), (5, 6), 6, 4)),
]


def geometry(case, molecule, folder):
    if case.conformer is None:
        return case.smiles
    x = relaxed(molecule, case.coordinate, np.radians(case.conformer), molecule.start)
    atoms = [
        " ".join([chemical_symbols[number], *map(str, position)])
        for number, position in zip(molecule.numbers, x.reshape(-1, 3) * BOHR)
    ]
    path = folder / f"{case.name}.xyz"
    path.write_text("\n".join([str(len(atoms)), "", *atoms, ""]))
    return str(path)


def instanton(case, molecule, folder):
    """Return what the command prints, or None if it finds the ground state delocalised."""
    kept = folder / f"{case.name}.json"
    if not kept.exists():
        command = ["pes", "instanton", "xtb", geometry(case, molecule, folder), "--json"]
        command += [f"--isotope={atom}=D" for atom in case.deuterated]
        if (molecule.numbers.sum() - molecule.charge) % 2:
            command.append("--multiplicity=2")
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode and "ground state is spread" not in done.stderr:
            sys.exit(f"{case.name}: {done.stderr}")
        kept.write_text("null" if done.returncode else done.stdout)
    return json.loads(kept.read_text())


def comparison(value, error, leading, check, check_error, method):
    difference = value - check
    return [
        f"{value:.4g} ± {error:.2g}",
        f"{leading:.4g}" if leading else "",
        f"{check:.4g} ± {check_error:.2g} ({method})",
        f"{difference / check:+.1%}",
        f"{difference / error:+.1f}",
        f"{difference / math.hypot(error, check_error):+.1f}",
    ]


def rows(case, folder):
    molecule = Molecule(case.smiles, case.deuterated)
    ours = instanton(case, molecule, folder)
    scan = spectrum(molecule, case.coordinate)
    if ours is None:
        check = f"level {scan.barrier:.0f} below the top, next at {scan.levels[1]:.0f} (1-D)"
        yield [case.name, case.kind, "refused", "", check, "", "", ""]
        return

    share = ROTOR_ERROR if isinstance(case.coordinate, Torsion) else DOUBLE_WELL_ERROR
    if case.levels:
        for level in case.levels:
            error = ours["levels"][level]["error_cm1"]
            check = scan.levels[level]
            cells = comparison(ours["levels_cm1"][level], error, None, check, share * check, "1-D")
            yield [f"{case.name}, level {level}", case.kind, *cells]
        return

    if case.motion:
        ours = next(one for one in ours["rearrangements"] if case.motion in one["description"])
    found = [ours[key] for key in ("splitting_cm1", "splitting_error_cm1", "leading_order_cm1")]
    check = scan.levels[1]
    if case.shape is None:
        yield [case.name, case.kind, *comparison(*found, check, share * check, "1-D")]
        return
    grid = Grid(molecule, case.shape)
    exact = grid.splitting(POINTS_ACROSS)
    error = math.hypot(exact - grid.splitting(POINTS_ACROSS - 1), FIT_ERROR * exact)
    yield [case.name, case.kind, *comparison(*found, exact, error, f"6-D; 1-D gives {check:.3g}")]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="of molecules; all by default")
    parser.add_argument("--cache", type=Path, help="keep and reuse the instantons in this folder")
    options = parser.parse_args()
    if unknown := set(options.names) - {case.name for case in CASES}:
        parser.error(f"no such molecule: {', '.join(sorted(unknown))}")
    print("| Molecule | Kind | Ours | Leading order | Check | Difference | Our bars | Joint bars |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.cache or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for case in CASES:
            if case.name in options.names or not options.names:
                for cells in rows(case, folder):
                    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
