"""Splittings of malonaldehyde, by the commands that the manual gives."""

import pytest

pytestmark = pytest.mark.slow


def test_on_xtb(shell, examples):
    command = ("pes", "instanton", "xtb", examples / "malonaldehyde.xyz")
    result = shell.json(*command)
    assert result["leading_order_cm1"] == pytest.approx(43.1, rel=0.015)
    assert result["correction"] == pytest.approx(-0.086, abs=0.01)
    assert result["description"] == "transfer of H6 from O2 to O4"


def test_on_a_fit_to_the_surface_of_mizukami_habershon_and_tew(shell, shared_data, examples):
    shell.json(
        "pes", "fit", "gdml", shared_data / "malonaldehyde/mht-train.extxyz.gz", "-o", "m.h5"
    )
    command = ("pes", "instanton", "m.h5", examples / "malonaldehyde.xyz")
    light = shell.json(*command)
    assert light["leading_order_cm1"] == pytest.approx(19.2, rel=0.015)
    assert light["correction"] == pytest.approx(0.12, abs=0.04)
    assert light["splitting_cm1"] == pytest.approx(21.583, rel=0.04)  # measured
    assert shell.json(*command, "--isotope", "6=D")["splitting_cm1"] == pytest.approx(2.915, 0.04)
    assert "Too few beads" in shell.refusal(*command, "--temperature", 50, "--beads", 32)
    for isotope in ("2=18O", "1=13C", "7=D"):
        result = shell.json(*command, "--isotope", isotope)
        element, asymmetry = result["tunnelling_element_cm1"], result["asymmetry_cm1"]
        assert 2 * element == pytest.approx(light["splitting_cm1"], rel=0.06)
        assert result["splitting_cm1"] == pytest.approx(2 * (element**2 + asymmetry**2) ** 0.5)
    assert 10 < asymmetry < 20


def test_on_a_fit_to_the_energies_of_wang_and_others(shell, shared_data, examples):
    shell.json(
        "pes", "fit", "gdml", shared_data / "malonaldehyde/wang-ccsdt-cbs.extxyz.gz", "-o", "m.h5"
    )
    command = ("pes", "instanton", "m.h5", examples / "malonaldehyde.xyz")
    result = shell.json(*command)
    assert 4.0 < result["barrier_kcal_mol"] < 4.15 and 21 < result["leading_order_cm1"] < 26
    assert 3.1 < shell.json(*command, "--isotope", "6=D")["leading_order_cm1"] < 3.6
