import pytest

from pes_core import load
from pes_data import read, write
from pes_sample import label


def test_the_study_in_small(shell, tmp_path):
    names = [
        word for name in ("gly", "CO", "C(C", "ALA-XYZ", "O=C=O") for word in ("--molecule", name)
    ]
    made = shell.json(
        "pes-hat", "generate", "--systems", 30, "--test-systems", 2, "-o", "a", *names
    )
    assert made["systems"] == 30 and set(made["skipped"]) == {"C(C", "ALA-XYZ", "O=C=O"}
    shell.json("pes-hat", "relabel", "a", "-o", "b", "--level", "xtb")
    assert (
        read(tmp_path / "b/train.h5").columns["system"].tolist()
        == read(tmp_path / "a/train.h5").columns["system"].tolist()
    )
    folder, level = shell.json(
        "pes-hat", "barriers", "a", "--model", "b", "--model", "xtb", "--report", "r.html"
    )["results"]
    assert 0 < folder["barrier_mae_ev"] < 0.6 and folder["barrier_mae_ev"] == pytest.approx(
        level["barrier_mae_ev"]
    )
    steered = shell.json(
        "pes-hat",
        "steer",
        "xtb",
        "a",
        "--system",
        "test1",
        "--time",
        0.5,
        "--dt",
        1,
        "--replicas",
        1,
    )
    assert steered["success_rate"] == 1
    assert "no system" in shell.refusal("pes-hat", "steer", "xtb", "a", "--system", "x")

    pytest.importorskip("pes_nn")
    for late_mistake in (("--train", "nequip"), ("--sizes", "all,61")):
        shell.refusal("pes-hat", "barriers", "a", "--train", "schnet", *late_mistake)
    assert not (tmp_path / "a/models").exists()
    (row,) = shell.json("pes-hat", "barriers", "a", "--train", "schnet", "--max-minutes", 0.04)[
        "results"
    ]
    assert row["systems"] == 2 and 30 < row["training_frames"] < 60
    (model,) = (tmp_path / "a/models").iterdir()
    brief = ("--systems", 1, "--replicas", 1, "--time", 0.01)
    (checked,) = shell.json("pes-hat", "steer", model, "a", *brief)["systems"].values()
    assert checked["force_mae_ev_per_a"] > 0.01 and checked["energy_error_range_ev"] > 0
    write(tmp_path / "start.xyz", read(tmp_path / "a/test.h5")[0])
    run = ("pes", "md", model, "start.xyz", "--time", 0.01, "--interval", 2)
    free = shell.json(*run)
    assert free["force_mae_ev_per_a"] > 0.01 and free["expected_force_error_ev_per_a"] > 0.01
    refine = ("pes-hat", "refine", model, "a", "--rounds", 2, "--points", 5, "--committee", 2)
    refine += ("--max-minutes", 0.005, "--time", 0.01, "--interval", 2, "--threshold", 0)
    computed = shell.json(*refine, "-o", "c")
    # Training stops by the clock, and a run that fails on a poor model offers only one frame.
    assert 5 <= computed["labels"] <= 10 and len(read(tmp_path / "c/data.h5").molecules) > 1

    pooled = shell.json(*refine, "-o", "d", "--level", "c/data.h5", "--rounds", 1)
    assert 2 <= pooled["labels"] <= 5
    assert set(read(tmp_path / "d/data.h5").energies) <= set(read(tmp_path / "c/data.h5").energies)

    by_hand = (*refine, "-o", "e", "--level", "manual")
    result = shell.json(*by_hand)
    level = load("xtb,solvent=octanol,accuracy=0.1")
    for _ in range(2):
        wanted = read(tmp_path / result["wanted"])
        assert result["status"] == "waiting" and 0 < result["frames"] == len(wanted) <= 5
        write(tmp_path / "done.extxyz", label(level, wanted).data)
        result = shell.json(*by_hand, "--results", "done.extxyz")
    first, second = (row["force_mae_before_ev_per_a"] for row in result["rounds"])
    assert first == pytest.approx(computed["rounds"][0]["force_mae_before_ev_per_a"], rel=1e-3)
    assert 5 <= result["labels"] <= 10 and second > 0


def test_smiles_stand_for_a_geometry(shell):
    result = shell.json("pes", "md", "xtb", "CO", "--time", 0.05, "--friction", 0, "--dt", 0.25)
    assert result["energy_range_ev"] < 0.005 and result["intact"] == 1
    assert "no such file" in shell.refusal("pes", "md", "xtb", "missing")
