"""Inputs that must give a message, and never a plausible number."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pes_data import Frame, Molecule, read, write

CASES = Path(__file__).parent / "cases"


def test_odd_electrons_of_no_stated_charge_are_asked_about(shell):
    (shell.folder / "oh.xyz").write_text("2\n\nO 0 0 0\nH 0 0 0.97\n")
    assert shell.json("pes", "info", "oh.xyz")["state_assumed"]
    assert "--charge" in shell.refusal("pes", "label", "xtb", "oh.xyz", "-o", "a.extxyz")
    shell.text("pes", "label", "xtb", "oh.xyz", "-o", "a.extxyz", "--charge", "-1")
    assert "computed with charge -1" in shell.refusal("pes", "info", "a.extxyz", "--charge", "0")


def test_labels_record_the_state_that_was_assumed(shell):
    shell.text("pes", "label", "xtb", CASES / "water_minimum.xyz", "-o", "a.extxyz")
    assert "computed with charge 0" in shell.refusal("pes", "info", "a.extxyz", "--charge", "2")


def test_a_pool_of_another_charge(shell, examples):
    pool = CASES / "cation.extxyz"
    message = shell.refusal("pes-tunnel", examples / "ammonia.xyz", "--high", pool)
    assert "cation.extxyz" in message and "labels were computed with charge 1" in message


def test_an_output_must_not_join_its_own_input(shell):
    (shell.folder / "d").mkdir()
    shutil.copy(CASES / "water_minimum.xyz", shell.folder / "d" / "a.extxyz")
    assert "part of d" in shell.refusal("pes", "label", "morse", "d", "-o", "d/a.extxyz")
    assert "part of d" in shell.refusal("pes", "convert", "d", "-o", "d/all.extxyz")
    assert shell.json("pes", "convert", "d", "-o", "d/all.h5")["frames"] == 1


def test_a_wrong_option_costs_no_labels(shell):
    command = ("pes", "fit", "pip", CASES / "cation.extxyz", "-o", "m.h5", "--baseline", "xtb")
    assert "variable" in shell.refusal(*command, "--variable", "cubic").lower()
    assert not list(shell.folder.iterdir())


def test_outliers_are_refused_or_dropped(shell):
    data = read(CASES / "cation.extxyz")
    wrong = Frame(data.molecule, data[3].positions, data[3].energy + 3, data[3].forces)
    write(shell.folder / "a.extxyz", data[np.arange(16) != 3])
    write(shell.folder / "b.extxyz", wrong)
    command = ("pes", "convert", "a.extxyz", "b.extxyz", "-o", "c.h5")
    assert "b.extxyz, frame 0" in shell.refusal(*command)
    assert shell.json(*command, "--outliers", "drop")["frames"] == 15


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("path xtb WATER -o p.xyz", "not a saddle"),
        ("sample morse WATER -o s.xyz --method dynamics --dt 1e-12", "100,000,000 steps"),
        ("rates pes2008 SADDLE --electronic-level 2,nan", "--electronic-level"),
        ("md morse WATER --stiffness nan", "not a number"),
        ("freq morse big.xyz", "up to 1000 atoms"),
    ],
)
def test_one_quick_message(shell, examples, command, message):
    grid = 1.0 * np.indices((10, 10, 20)).reshape(3, -1).T
    write(shell.folder / "big.xyz", Frame(Molecule([1] * 2000), grid))
    files = {"WATER": CASES / "water_minimum.xyz", "SADDLE": examples / "ch5-saddle.xyz"}
    assert message in shell.refusal("pes", *(files.get(word, word) for word in command.split()))
