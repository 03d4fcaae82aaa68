"""One small file of every released format must still open, whole. Never regenerate these."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from pes_core import load
from pes_data import read
from pes_dmc import diffuse
from pes_qct import read_collisions
from pes_sample import LabelStore, label

STORED = Path(__file__).parent / "stored"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture(scope="module")
def data():
    return read(STORED / "dataset-v1.h5")


def test_dataset(data):
    assert data.digest() == EXPECTED["dataset-v1.h5"]
    assert data.columns["trajectory"].tolist() == [0, 1, 2]
    assert data.level.startswith("morse") and data.molecule.masses[2] > 2


@pytest.mark.parametrize("path", sorted(STORED.glob("model-*.h5")), ids=lambda path: path.name)
def test_models_predict_the_same(path, data):
    if "network" in path.name:
        pytest.importorskip("pes_nn")
    surface = load(path).surface(data.molecule)
    if surface.has_dipole:
        np.testing.assert_allclose(surface.dipole(data.positions), EXPECTED["dipoles"], atol=1e-8)
    np.testing.assert_allclose(surface.energy(data.positions), EXPECTED[path.name], atol=1e-8)
    assert surface.outside([data.positions[0], 3 * data.positions[0]]).tolist() == [False, True]


def test_labels(data):
    done = label(load("morse"), data, store=LabelStore(STORED / "labels-v1.jsonl"))
    assert done.computed == 0 and done.data.digest() == data.digest()


def test_checkpoint(data):
    steps = []
    state = diffuse(
        load("morse").surface(data.molecule),
        data.positions[0],
        walkers=20,
        steps=50,
        dt=0.25,
        descendant_steps=12,
        checkpoint=STORED / "dmc-checkpoint-v1.h5",
        progress=lambda task, done, total: steps.append(task),
    )
    assert "Diffusing" not in steps
    np.testing.assert_array_equal(state.trace, EXPECTED["dmc-checkpoint-v1.h5"])


def test_trajectories():
    done = read_collisions(STORED / "trajectories-v1.parquet")
    assert len(done) == 40 and done.about["reactants"] == "D + H2"
    assert done.cross_section() == pytest.approx(EXPECTED["trajectories-v1.parquet"])


def test_zpe_study(shell, tmp_path):
    shutil.copytree(STORED / "zpe-study-v1", tmp_path / "study")
    rounds = {path.name: path.read_bytes() for path in (tmp_path / "study/rounds").iterdir()}
    (tmp_path / "oh.xyz").write_text("2\n\nO 0 0 0\nH 0 0 1.05\n")
    options = ("--level", "morse", "--samples", 100, "--walkers", 1000, "--steps", 1000)
    result = shell.json("pes-zpe", "oh.xyz", "-o", "study", *options)
    assert abs(result["zpe_cm1"] - 1828.75) < 4 * result["zpe_error_cm1"]
    assert all(
        (tmp_path / "study/rounds" / name).read_bytes() == old for name, old in rounds.items()
    )


def test_training_checkpoint(data, tmp_path):
    nn, tasks = pytest.importorskip("pes_nn"), set()
    folder = shutil.copytree(STORED / "training-checkpoints-v1", tmp_path / "copy")
    fit = nn.fit_network(
        data,
        "schnet",
        sizes={"features": 2, "layers": 1},
        recipe=nn.Recipe(epochs=3),
        holdout=0,
        checkpoints=folder,
        progress=lambda task, *_: tasks.add(task),
    )
    assert tasks == {"Testing"}
    assert [point["loss"] for point in fit.curve] == EXPECTED["training-checkpoints-v1"]


def test_hat_study(shell, tmp_path):
    folder = shutil.copytree(STORED / "hat-study-v1", tmp_path / "study")
    options = ("--molecule", "CO", "--systems", 3, "--test-systems", 1, "--max-atoms", 5)
    level = ("--level", "xtb,epsilon=10,accuracy=0.1")
    assert shell.json("pes-hat", "generate", "-o", "study", *options, *level)["frames"] == 15
    for name in ("train.h5", "test.h5"):
        resumed, stored = (read(place / name) for place in (folder, STORED / "hat-study-v1"))
        np.testing.assert_allclose(resumed.energies, stored.energies, rtol=0, atol=1e-6)
    (row,) = shell.json("pes-hat", "barriers", "study", "--model", level[1])["results"]
    assert row["barrier_mae_ev"] < 1e-3
