"""The figures of docs/levels.md: xTB's solvents, and the cost and reach of PySCF's search."""

import time

import numpy as np
from ase.build import molecule as from_g2
from pyscf import gto, scf
from rdkit import Chem
from rdkit.Chem import AllChem
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from pes_core import load, set_threads
from pes_data import Molecule
from pes_reference import stable_field

SOLVENTS = ("epsilon=10", "epsilon=10,cosmo=true", "solvent=octanol", "epsilon=10,born_radii=cosmo")
SOLUTES = {
    "N-methylacetamide": "CC(=O)NC",
    "Acetate": "CC(=O)[O-]",
    "Glycine's zwitterion": "[NH3+]CC(=O)[O-]",
    "Aspartate": "[NH3+]C(CC(=O)[O-])C(=O)[O-]",
    "Glutamate": "[NH3+]C(CCC(=O)[O-])C(=O)[O-]",
    "Capped Asp-Asp²⁻": "CC(=O)NC(CC(=O)[O-])C(=O)NC(CC(=O)[O-])C(=O)NC",
    "Ammonium": "[NH4+]",
    "Tetramethylammonium": "C[N+](C)(C)C",
}
LEVELS = ("hf/cc-pvdz", "mp2/cc-pvdz", "b3lyp/def2-svp")
ORDINARY = ("H2O", "CH3OH", "CH3", "OH", "CH3O")
DOUBLETS = ("OH", "CN", "NO", "NH2", "HCO", "NO2", "CCH", "CH3O", "ClO", "C2H3", "CH3")
TRIPLETS = ("O2", "H2CO", "CH2_s3B1d", "CO")
N_DISTORTED = 150
N_RANDOM_STARTS = 4


def relaxed(surface, start):
    def energy_and_gradient(flat):
        energy, forces = surface.energy_and_forces(flat.reshape(-1, 3))
        return energy, -forces.ravel()

    found = minimize(
        energy_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options={"maxfun": 150}
    )
    return found.x.reshape(-1, 3)


def solvents():
    for name, smiles in SOLUTES.items():
        mol = Chem.AddHs(Chem.MolFromSmiles(smiles))
        AllChem.EmbedMolecule(mol, randomSeed=1)
        AllChem.MMFFOptimizeMolecule(mol)
        numbers = [atom.GetAtomicNum() for atom in mol.GetAtoms()]
        molecule = Molecule(numbers, charge=Chem.GetFormalCharge(mol))
        born = load("xtb,epsilon=10,accuracy=0.1").surface(molecule)
        positions = relaxed(born, mol.GetConformer().GetPositions())
        gas = load("xtb").surface(molecule).energy(positions)
        wet = (load(f"xtb,{option}").surface(molecule).energy(positions) for option in SOLVENTS)
        print("|", name, "|", *(f"{gas - energy:.2f} |" for energy in wet))


def cost():
    search = stable_field._Search.run
    spent = []

    def timed(self):
        started = time.process_time()
        search(self)
        spent.append(time.process_time() - started)

    stable_field._Search.run = timed
    for name in ORDINARY:
        atoms = from_g2(name)
        atoms.rattle(0.02)
        cells = []
        for level in LEVELS:
            surface = load(f"pyscf:{level}").surface(Molecule(atoms.numbers, charge=0))
            surface.labels(atoms.positions)  # so that imports are not timed
            started = time.process_time()
            surface.labels(atoms.positions)
            seconds = time.process_time() - started
            cells.append(f"{seconds:.2f} ({100 * spent[-1] / seconds:.0f} %) |")
        print("|", name, "|", *cells)
    stable_field._Search.run = search


def solved(numbers, positions, spin):
    mol = gto.M(atom=list(zip(numbers, positions)), spin=spin, basis="6-31g", verbose=0)
    field = scf.UHF(mol)
    stable_field.solve_stably(field)
    return field


def lowest_from_random_starts(field, rng):
    search = stable_field._Search(field)
    rotations = search._rotations(search._point(np.asarray(field.mo_coeff)))
    steps = rng.normal(size=(N_RANDOM_STARTS, rotations.gradient.size)) * rotations._scale**3
    search._settle_each(search._point(rotations.turned(3 * s / rotations.angle(s))) for s in steps)
    return search._best.energy


def reach():
    rng = np.random.default_rng(0)
    n_missed = 0
    n_changed = 0
    for name in rng.choice(DOUBLETS + TRIPLETS, N_DISTORTED):
        atoms = from_g2(name)
        atoms.rattle(rng.choice([0, 0.03, 0.1]), rng=rng)
        moved = rng.integers(len(atoms))
        neighbour = np.argsort(atoms.get_all_distances()[moved])[1]
        atoms.set_distance(
            neighbour, moved, rng.choice([1, 1.1, 1.3, 1.7]), fix=0, add=True, factor=True
        )
        spin = 2 if name in TRIPLETS else 1
        field = solved(atoms.numbers, atoms.positions, spin)
        turned = Rotation.random(rng=rng).apply(atoms.positions)
        other = solved(atoms.numbers[::-1], turned[::-1], spin)
        n_changed += abs(other.e_tot - field.e_tot) > 1e-6
        n_missed += field.e_tot - lowest_from_random_starts(field, rng) > 2e-5
    print(f"Of {N_DISTORTED}: {n_missed} not the lowest, {n_changed} changed by turning")


if __name__ == "__main__":
    set_threads(1)
    solvents()
    cost()
    reach()
