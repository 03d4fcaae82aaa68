"""A peptide network's error estimate against xTB, in and beyond its data.

    python tests/benchmarks/doubt.py MODEL TESTS STEERED FOLDER

TESTS is a folder of pes-hat generate, and STEERED one of pes-hat steer -o. FOLDER keeps the labels.
A frame is bad if its worst force error is above 1.5 eV/Å, and good if that is below 0.75.
"""

import sys
from pathlib import Path

import numpy as np
from yardstick import measured, row

from pes_core import load, set_threads
from pes_data import Dataset, read
from pes_hat.generate import SOLVATED_XTB
from pes_sample import LabelStore, label

# The first list helped to set one constant of the estimate, and the second set none.
NEW = ["CCOC(=O)CN", "CCOCCO", "CC(N)C#N", "CC=CCO", "CSSCCN", "CCC(=O)CN", "CCC[N+](=O)[O-]"]
OTHERS = ["CC(=O)OC(C)=O", "CCN=C=O", "CCNN", "CCOO", "CC1CO1", "CCC=NO", "CCSC(C)=O"]
HOT = ["LEU", "ACE-SER-NME", "MET", "ACE-ASP-NME", "HIS", "GLY-LYS"]
BAD = 1.5  # eV/Å
GOOD = 0.75


def generated(folder, molecules, systems, *options):
    named = [word for name in molecules for word in ("--molecule", name)]
    sizes = ("--systems", systems, "--test-systems", 0, "--conformers", 1, "--max-atoms", 40)
    measured(
        "pes-hat", "generate", "-o", folder, "--threads", 1, *sizes, *named, *options, quiet=True
    )
    return read(folder / "train.h5")


def judged(model, data):
    """Return a row for each frame, and each atom's error over the expected one."""
    rows = []
    ratios = []
    for _, part in data.by_molecule():
        surface = model.surface(part.molecule)
        doubt = surface.doubt(part.positions)
        errors = np.linalg.norm(surface.energy_and_forces(part.positions)[1] - part.forces, axis=2)
        rows += zip(errors.max(axis=1), doubt.is_doubtful, doubt.is_outside)
        ratios += list((errors / doubt.force_errors).ravel())
    return np.array(rows), np.array(ratios)


def all_sets(tests, steered, folder):
    paths = read(tests / "test.h5")[::5]
    is_small = np.array([len(frame.positions) <= 50 for frame in paths])
    visited = Dataset.concatenate([read(path)[3::10] for path in sorted(steered.glob("*.h5"))])
    store = LabelStore(folder / "labels.jsonl")
    return {
        "test paths": paths[is_small],
        "larger systems": paths[~is_small],
        "hotter samples": generated(folder / "hot", HOT, 60, "--temperature", 15_000),
        "own dynamics": label(load(SOLVATED_XTB), visited, store=store).data,
        "new molecules": Dataset.concatenate(
            [generated(folder / f"new-{i}", [name], 15) for i, name in enumerate(NEW)]
        ),
        "other new molecules": Dataset.concatenate(
            [generated(folder / f"other-{i}", [name], 15) for i, name in enumerate(OTHERS)]
        ),
    }


if __name__ == "__main__":
    set_threads(1)
    model = load(sys.argv[1]).in_float32()
    for name, data in all_sets(*map(Path, sys.argv[2:])).items():
        frames, ratios = judged(model, data)
        worst, doubtful, outside = frames.T
        print(f"{name}: {len(frames)} frames, {outside.mean():.1%} outside")
        row("  median error over the expected", np.median(ratios), "0.7 to 1.5")
        for kind, chosen, target in (
            ("bad", worst > BAD, "≥ 0.9 of new molecules"),
            ("good", worst < GOOD, "< 0.1 of test paths"),
        ):
            if chosen.any():
                row(f"  flagged, of {chosen.sum()} {kind} frames", doubtful[chosen].mean(), target)
