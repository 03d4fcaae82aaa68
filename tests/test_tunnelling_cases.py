"""Molecules with several paths, several wells, or no splitting to give."""

import os
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases" / "tunnelling"
slow = pytest.mark.slow


@pytest.fixture
def instanton(shell):
    def run(name, *options, level="xtb"):
        return shell.json("pes", "instanton", level, CASES / f"{name}.xyz", *options)

    return run


def leading(result, word):
    """Return the leading-order splittings of the rearrangements described with this word."""
    rows = result["rearrangements"]
    return [row["leading_order_cm1"] for row in rows if word in row["description"]]


def test_both_senses_of_a_torsion_add(instanton, shell):
    options = ("--leading-order", "--threads", 1, "--report", "r.html")
    result = instanton("hoocl", *options, level="xtb:gfn1")
    assert result["splitting_cm1"] == pytest.approx(0.00434, rel=0.01)
    both = leading(result, "through trans") + leading(result, "through cis")
    assert both == pytest.approx([0.003199, 0.001136], rel=0.01)
    assert len({row["barrier_kcal_mol"] for row in result["rearrangements"]}) == 2
    assert (shell.folder / "r.html").read_text().count("<img") == 5


def test_a_planar_peroxide_says_what_tunnels(instanton):
    result = instanton("h2o2", "--leading-order", "--threads", 1)
    assert result["description"].startswith("swap of H2 and H3")
    assert "no torsional doublet" in result["remarks"][1]


@slow
def test_a_study_finds_the_wells_of_the_high_level(shell):
    options = ("--high", "pyscf:hf/6-31g*", "--budget", 36)
    result = shell.json("pes-tunnel", CASES / "h2o2.xyz", *options)
    assert result["leading_order_cm1"] == pytest.approx(21, rel=0.05)
    assert "torsion about O0–O1" in result["description"] and result["correction_error"] > 0


@slow
def test_interpolated_energies_are_no_hole(instanton):
    linear = instanton("hf2")
    assert "interchange" in linear["description"]
    assert linear["convergence_error_cm1"] < 0.01 * linear["splitting_cm1"]
    result = instanton("water2", "--isotope", "0=18O", "--well", CASES / "water2_mirror.xyz")
    assert result["leading_order_cm1"] == pytest.approx(13.4, rel=0.02)


@slow
def test_the_water_dimer(instanton):
    result = instanton("water2")
    assert leading(result, "torsion") == pytest.approx([13.39], rel=0.03)
    assert sum(leading(result, "interchange")) == pytest.approx(1.158, rel=0.03)
    assert leading(result, "bifurcation")[0] == pytest.approx(0.2, rel=0.05)
    assert [level["degeneracy"] for level in result["levels"]] == [1, 2, 1, 1, 2, 1]
    assert "".join(level["parity"] for level in result["levels"]) == "+++---"
    barriers = [row["barrier_kcal_mol"] for row in result["rearrangements"][:3]]
    assert barriers == sorted(set(barriers))
    named = instanton("water2", "--well", CASES / "water2_bifurcation.xyz", "--leading-order")
    assert named["barrier_kcal_mol"] == pytest.approx(barriers[2])


@slow
def test_one_unequal_well_does_not_veto_the_equal_ones(instanton):
    result = instanton("water2", "--isotope", "0=18O")
    assert result["leading_order_cm1"] == pytest.approx(13.4, rel=0.02)
    assert {row["other_well"] != "equal" for row in result["rearrangements"]} == {True, False}


@slow
@pytest.mark.parametrize(
    ("name", "value", "word"),
    [
        ("methanol", 4.447, "torsion"),
        ("vinyl", 6.19, "inversion"),
        ("ethanol_gauche", 5.78, "through cis"),
        ("fad", 0.283, "transfer"),
    ],
)
def test_leading_orders(instanton, name, value, word):
    assert leading(instanton(name, "--leading-order"), word) == pytest.approx([value], rel=0.03)


@slow
def test_a_lower_conformer_is_named(shell):
    result = shell.json("pes", "instanton", "xtb", "CCO", "--leading-order")
    (remark,) = result["remarks"]
    assert "C1–O2" in remark and "lower" in remark


@slow
def test_a_poor_polynomial_shows_its_error(instanton, shell):
    shell.json("pes-zpe", CASES / "acetaldehyde.xyz", "-o", "zpe")
    fitted, true = instanton("acetaldehyde", level="zpe/model.h5"), instanton("acetaldehyde")
    assert true["leading_order_cm1"] == pytest.approx(0.137, rel=0.02)
    assert abs(fitted["splitting_cm1"] - true["splitting_cm1"]) < 2 * fitted["splitting_error_cm1"]


@slow
def test_hydroxide_hydrate_is_delocalised_however_its_wells_are_given(shell, shared_data):
    data = shared_data / "h3o2/h3o2-train.extxyz.gz"
    shell.json("pes", "fit", "pip", data, "--order", 7, "--weights", "none", "-o", "m.h5")
    for wells in ((), *(("--well", CASES / f"h3o2_{name}.xyz") for name in ("bif", "bif_inv"))):
        message = shell.refusal("pes", "instanton", "m.h5", CASES / "h3o2_min.xyz", *wells)
        assert "spread over both wells" in message


@slow
def test_hydronium_covers_its_measured_splitting(instanton, shell):
    if not (data := os.environ.get("PES_HYDRONIUM")):
        pytest.skip("set PES_HYDRONIUM to Hydronium.xyz of the QM-22 collection")
    units = ("--energy-unit", "hartree", "--charge", 1)
    shell.json("pes", "fit", "pip", Path(data).resolve(), *units, "--order", 7, "-o", "m.h5")
    result = instanton("h3o", level="m.h5")
    assert abs(result["splitting_cm1"] - 55.4) < result["splitting_error_cm1"] < 8


@slow
def test_a_nearly_free_methyl_group_is_refused(shell):
    assert "too low" in shell.refusal("pes", "instanton", "xtb", "CO[O]", "--charge", 0)


@slow
def test_the_headline_of_a_pair_is_a_gap_between_levels(shell):
    """CH₂DSH has two wells with D gauche and one with D trans. One coordinate gives 0.49."""
    result = shell.json("pes", "instanton", "xtb", "CS", "--isotope", "2=D")
    _, lower, upper = result["levels_cm1"]
    assert result["splitting_cm1"] == pytest.approx(upper - lower)
    assert result["splitting_cm1"] == pytest.approx(0.49, rel=0.05)
    assert sorted(kind["count"] for kind in result["well_kinds"]) == [1, 2]
