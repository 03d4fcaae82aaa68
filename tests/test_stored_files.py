"""One small file of every released format must still open, whole. Never regenerate these."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from pes_core import load
from pes_core.uncertainty import has_variance
from pes_data import Molecule, read
from pes_data.units import WAVENUMBER
from pes_dmc import diffuse
from pes_instanton import tunnelling_splitting
from pes_qct import Conditions, read_collisions, run_trajectories
from pes_rates import find_reaction, rate_constants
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


def test_models_keep_their_variance(data):
    covariance = load(STORED / "model-pip-uncertainty-v1.h5").covariance(data.molecule)
    np.testing.assert_allclose(covariance.energy_spread(data.positions), EXPECTED["energy spreads"])
    assert not has_variance(load(STORED / "model-pip-v1.h5"))
    kernel = load(STORED / "model-gdml-v1.h5")
    assert has_variance(kernel)
    assert np.all(kernel.covariance(data.molecule).energy_spread(data.positions) > 0)


def test_a_network_keeps_its_wall_and_its_errors(data):
    pytest.importorskip("pes_nn")
    surface = load(STORED / "model-network-tuned-v2.h5").surface(data.molecule)
    errors = surface.doubt(data.positions[:2]).force_errors
    np.testing.assert_allclose(errors, EXPECTED["force errors"], rtol=1e-3)
    assert surface.energy(0.4 * data.positions[0]) == pytest.approx(EXPECTED["against the wall"])


def test_labels(data):
    done = label(load("morse"), data, store=LabelStore(STORED / "labels-v1.jsonl"))
    assert done.computed == 0 and done.data.digest() == data.digest()


@pytest.mark.parametrize("name", ["dmc-checkpoint-v1.h5", "dmc-checkpoint-v2.h5"])
def test_checkpoint(data, name):
    steps = []
    state = diffuse(
        load("morse").surface(data.molecule),
        data.positions[0],
        walkers=20,
        steps=50,
        dt=0.25,
        descendant_steps=12,
        checkpoint=STORED / name,
        progress=lambda task, done, total: steps.append(task),
    )
    assert "Diffusing" not in steps
    np.testing.assert_array_equal(state.trace, EXPECTED[name])


def test_trajectories(tmp_path):
    done = read_collisions(STORED / "trajectories-v1.parquet")
    assert len(done) == 40 and done.about["reactants"] == "D + H2"
    assert done.cross_section() == pytest.approx(EXPECTED["trajectories-v1.parquet"])
    path = shutil.copy(STORED / "trajectories-v1.parquet", tmp_path)
    surface = load("leps,H-H=109.458/0.7414/1.942,sato=0.145").surface(
        Molecule(**done.about["molecule"])
    )
    apart = np.array([[0, 0, 9.0], [0, 0, 0], [0, 0, 0.74]])
    conditions = Conditions(collision_energy=1.0, b_max=2.0)
    assert run_trajectories(surface, apart, conditions, 40, path=path).table.equals(done.table)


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
    level = ("--level", "xtb,epsilon=10,born_radii=cosmo,accuracy=0.1")
    assert shell.json("pes-hat", "generate", "-o", "study", *options, *level)["frames"] == 18
    labels = (STORED / "hat-study-v1/labels.jsonl").read_bytes()
    assert (folder / "labels.jsonl").read_bytes().startswith(labels)
    # Each rigid system gains a second frame, and the third is now relaxed.
    for name, kept in (("train.h5", 2), ("test.h5", 12)):
        resumed, stored = (read(place / name) for place in (folder, STORED / "hat-study-v1"))
        gaps = np.abs(resumed.energies[:, None] - stored.energies[:kept])
        assert gaps.min(axis=0).max() < 1e-6
    (row,) = shell.json("pes-hat", "barriers", "study", "--model", level[1])["results"]
    assert row["barrier_mae_ev"] < 1e-3


def test_hat_refinement(shell):
    pytest.importorskip("pes_nn")
    stored = STORED / "hat-refinement-v1"
    folder = shutil.copytree(stored / "study", shell.folder / "study")
    options = ("--points", 8, "--committee", 2, "--threshold", 0, "--stiffness", 1, "--threads", 1)
    options += ("--time", 0.01, "--interval", 1, "--max-minutes", 0.005, "--rounds", 3)
    result = shell.json("pes-hat", "refine", stored / "start.h5", stored, "-o", "study", *options)
    assert (result["status"], len(result["rounds"])) == ("short of target", 3)
    assert read(folder / "data.h5")[:16].digest() == read(stored / "study/data.h5").digest()
    errors = [row["force_mae_before_ev_per_a"] for row in result["rounds"]]
    assert errors[:2] == pytest.approx([0.613648, 0.530654], abs=1e-6)


def resumed(name, shell, *command):
    """Run a stored study's command again; it must keep its labels and ask for no others."""
    folder = shutil.copytree(STORED / name, shell.folder / "study")
    result = shell.json(*command, "-o", "study", "--threads", 1)
    for path in ("labels.jsonl", "rounds/round-00.h5", "rounds/round-01.h5"):
        assert (folder / path).read_bytes() == (STORED / name / path).read_bytes()
    assert read(folder / "data.h5").digest() == read(STORED / name / "data.h5").digest()
    return result


FREE_END = 0.015  # the stored value is that of a chain with two fixed ends


def test_tunnel_study(shell):
    options = ("--high", "xtb:gfn1", "--budget", 16)
    result = resumed("tunnel-study-v1", shell, "pes-tunnel", STORED / "ammonia.xyz", *options)
    assert result["leading_order_cm1"] == pytest.approx(4.328, rel=FREE_END)
    start = read(STORED / "ammonia.xyz")[0]
    surface = load(STORED / "tunnel-study-v1/model.h5").surface(start.molecule, start.positions)
    splitting = tunnelling_splitting(surface, start.positions, corrected=False).splitting
    assert splitting / WAVENUMBER == pytest.approx(4.328, rel=FREE_END)


def test_react_study(shell):
    levels = ("--low", "leps,H-H=107/0.75/1.9,sato=0.165")
    levels += ("--high", "leps,H-H=109.458/0.7414/1.942,sato=0.145")
    options = (*levels, "--budget", 600, "--temperatures", "250,400,1000")
    result = resumed("react-study-v1", shell, "pes-react", STORED / "h3.xyz", *options)
    stored = json.loads((STORED / "react-study-v1/result.json").read_text())
    assert result["rate_cm3_s"][0] == pytest.approx(5.420e-16, rel=1e-3, abs=0)
    assert result["high_level_points"] == stored["high_level_points"]
    start = read(STORED / "h3.xyz")[0]
    surface = load(STORED / "react-study-v1/model.h5").surface(start.molecule, start.positions)
    rates = rate_constants(find_reaction(surface, start.positions), [250, 400, 1000])
    assert rates.rate[0] == pytest.approx(5.420e-16, rel=1e-3, abs=0)
