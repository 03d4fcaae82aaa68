"""Does a polynomial's variance cover the error of its splitting?

    python tests/benchmarks/fit_error.py ammonia.xyz methanol.xyz hoocl.xyz=xtb:gfn1

Each molecule's splitting on xTB is compared with that on fits of several orders to several data
sets. The last lines give the distribution of |ln(fit / true)| in standard deviations.
"""

import sys

import numpy as np

from pes_core import PermutationGroup, load
from pes_data import Dataset, PesError, read_geometry
from pes_data.units import HARTREE
from pes_instanton import splitting_sensitivity, tunnelling_splitting
from pes_pip import count_terms, fit_pip
from pes_sample import label, sample_normal_modes

FRAMES = 1000  # about the well, and as many about the path
ORDERS = (4, 5, 6, 8)
MOST_TERMS = 1100
LOW_FIRST = {"weights": 0.02 * HARTREE}


def data_sets(level, molecule, found):
    rng = np.random.default_rng(7)
    path = found.rearrangements[0].kink.positions
    arc = np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=(1, 2)))
    beads = path[np.searchsorted(arc, rng.uniform(0, arc[-1], FRAMES))]
    spread = rng.uniform(0.02, 0.1, (FRAMES, 1, 1)) / molecule.masses[:, None] ** 0.25
    tube = label(level, Dataset.from_arrays(molecule, rng.normal(beads, spread))).data
    well = label(level, sample_normal_modes(found.minimum.modes, FRAMES, seed=7)).data

    def both(count):
        positions, energies, forces = (
            np.concatenate([getattr(part[: count // 2], name) for part in (well, tube)])
            for name in ("positions", "energies", "forces")
        )
        return Dataset.from_arrays(molecule, positions, energies, forces)

    yield "few", both(200), LOW_FIRST
    yield "many", both(1500), LOW_FIRST
    yield "equal weights", both(700), {"weights": "none"}
    yield "well alone", well, LOW_FIRST
    yield "path alone", tube[:600], {"weights": 0.1 * HARTREE}
    yield "energies alone", both(2 * FRAMES), {**LOW_FIRST, "force_weight": 0}


def scores(path, name="xtb"):
    start, level = read_geometry(path), load(name)
    molecule = start.molecule.settled()
    true = tunnelling_splitting(level.surface(molecule, start.positions), start.positions)
    wells = [true.rearrangements[0].kink.positions[-1]]
    group = PermutationGroup.of_like(molecule.numbers)
    orders = [order for order in ORDERS if count_terms(group, order) <= MOST_TERMS]
    for kind, data, options in data_sets(level, molecule, true):
        for order in orders:
            case = f"{path:20} {kind:15} order {order}"
            try:
                model = fit_pip(data, order=order, holdout=0, **options).model
                surface = model.surface(molecule)
                found = tunnelling_splitting(surface, true.minimum.positions, wells)
            except PesError as error:
                print(f"{case}  refused: {error}", flush=True)
                continue
            miss = np.log(found.splitting / true.splitting)
            bar = model.covariance(molecule).variance(splitting_sensitivity(surface, found)) ** 0.5
            print(f"{case}  {miss:8.4f} ± {bar:.4f}", flush=True)
            yield abs(miss) / bar


if __name__ == "__main__":
    ratios = np.array([ratio for case in sys.argv[1:] for ratio in scores(*case.split("="))])
    print(f"{len(ratios)} fits: median {np.median(ratios):.2f}, largest {ratios.max():.2f}")
    print(f"{np.mean(ratios < 1):.0%} within one and {np.mean(ratios < 2):.0%} within two")
