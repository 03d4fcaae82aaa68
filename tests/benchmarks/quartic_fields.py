"""Our perturbation theory beside SPECTRO's, on the quartic force fields of its tests.

    python tests/benchmarks/quartic_fields.py FOLDER [NAME...]

FOLDER is spectro/testfiles of github.com/ntBre/spectro. Each row gives the largest differences.
"""

import itertools
import json
import sys
from pathlib import Path

import numpy as np

from pes_core import Surface
from pes_data import Molecule
from pes_data.units import BOHR, HARTREE, WAVENUMBER
from pes_vpt import anharmonic_spectrum


def symmetric(path, size, rank):
    """The file lists the constants whose indices do not increase."""
    tensor = np.zeros((size,) * rank)
    places = sorted(row[::-1] for row in itertools.combinations_with_replacement(range(size), rank))
    values = np.array(path.read_text().split(), dtype=float)[-len(places) :]
    for order in itertools.permutations(np.transpose(places)):
        tensor[order] = values
    return tensor * HARTREE / BOHR**rank


class QuarticField(Surface):
    def __init__(self, folder):
        lines = (folder / "spectro.in").read_text().partition("GEOM")[2].splitlines()
        atoms = np.array([line.split() for line in lines[2 : 2 + int(lines[1].split()[0])]], float)
        atoms = atoms[atoms[:, 0] > 0]
        super().__init__(Molecule(atoms[:, 0].astype(int)))
        self.centre = BOHR * atoms[:, 1:]
        size = self.centre.size
        second = np.array((folder / "fort.15").read_text().split(), dtype=float)[-size * size :]
        self.second = second.reshape(size, size) * HARTREE / BOHR**2
        self.third = symmetric(folder / "fort.30", size, 3)
        self.fourth = symmetric(folder / "fort.40", size, 4)

    def _energy_and_forces(self, batch):
        shifts = (batch - self.centre).reshape(len(batch), -1)
        cubic = np.einsum("ijk,nj,nk->ni", self.third, shifts, shifts, optimize=True) / 2
        quartic = np.array([self.fourth @ x @ x @ x for x in shifts]) / 6
        linear = shifts @ self.second
        energies = np.sum(shifts * (linear / 2 + cubic / 3 + quartic / 4), axis=1)
        return energies, -(linear + cubic + quartic).reshape(batch.shape)


def compare(folder):
    theirs = json.loads((folder / "summary.json").read_text())
    surface = QuarticField(folder)
    spectrum = anharmonic_spectrum(surface, surface.centre)
    modes = np.unique(spectrum.hamiltonian.field.oscillators.leaders)
    order = np.argsort(theirs["harms"])
    harmonic = spectrum.minimum.modes.wavenumbers[modes] - np.take(theirs["harms"], order)
    misses = spectrum.fundamentals[modes] / WAVENUMBER - np.take(theirs["corrs"], order)
    text = f"{folder.name}: ω {np.abs(harmonic).max():.2f}, ν {misses.round(1).tolist()} cm⁻¹"
    if theirs["rots"] and len(spectrum.rotational_constants) == 3:
        ratios = np.sort(spectrum.rotational_constants) / WAVENUMBER / np.sort(theirs["rots"][0])
        text += f", constants {np.abs(ratios - 1).max():.3%}"
    print(text, flush=True)


if __name__ == "__main__":
    for name in sys.argv[2:] or ["hcn", "hco+", "nh2-", "h2co", "c2h4"]:
        compare(Path(sys.argv[1], name))
