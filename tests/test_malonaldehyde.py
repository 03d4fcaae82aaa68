"""Splittings of malonaldehyde and tropolone, by the commands that the manual gives."""

import pytest

pytestmark = pytest.mark.slow


def test_on_xtb(shell, examples):
    command = ("pes", "instanton", "xtb", examples / "malonaldehyde.xyz")
    assert shell.json(*command)["splitting_cm1"] == pytest.approx(43, rel=0.03)
    assert "Too few beads" in shell.refusal(*command, "--temperature", 50, "--beads", 64)


def test_on_a_fit_to_the_surface_of_mizukami_habershon_and_tew(shell, shared_data, examples):
    shell.json(
        "pes", "fit", "gdml", shared_data / "malonaldehyde/mht-train.extxyz.gz", "-o", "m.h5"
    )
    command = ("pes", "instanton", "m.h5", examples / "malonaldehyde.xyz")
    assert shell.json(*command)["splitting_cm1"] == pytest.approx(19.3, rel=0.05)
    assert shell.json(*command, "--isotope", "6=D")["splitting_cm1"] == pytest.approx(
        2.66, rel=0.05
    )


def test_on_a_fit_to_the_energies_of_wang_and_others(shell, shared_data, examples):
    shell.json(
        "pes", "fit", "gdml", shared_data / "malonaldehyde/wang-ccsdt-cbs.extxyz.gz", "-o", "m.h5"
    )
    command = ("pes", "instanton", "m.h5", examples / "malonaldehyde.xyz")
    result = shell.json(*command)
    assert 4.0 < result["barrier_kcal_mol"] < 4.15 and 21 < result["splitting_cm1"] < 26
    assert 3.1 < shell.json(*command, "--isotope", "6=D")["splitting_cm1"] < 3.6
