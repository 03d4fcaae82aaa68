import pytest

from pes_data import read

WELL = "double-well,height=0.5,x0=3.5355339"


def test_instanton_path_and_node_on_a_model_well(shell, tmp_path):
    for name, x in (("right", 0.6), ("left", -0.6)):
        (tmp_path / f"{name}.xyz").write_text(f"1\n\nH {x} 0 0\n")
    result = shell.json(
        "pes",
        "instanton",
        WELL,
        "right.xyz",
        "--well",
        "left.xyz",
        "-o",
        "beads.xyz",
        "--report",
        "i.html",
    )
    assert result["leading_order_cm1"] == pytest.approx(30.4452, rel=1e-3)
    assert abs(result["splitting_cm1"] - 22.4867) < result["splitting_error_cm1"]
    assert len(read(tmp_path / "beads.xyz")) == result["beads"]
    assert "Too few beads" in shell.refusal("pes", "instanton", WELL, "right.xyz", "--beads", 10)
    path = shell.json(
        "pes", "path", WELL, "right.xyz", "--to", "left.xyz", "-o", "path.xyz", "--report", "p.html"
    )
    assert path["barriers_kcal_mol"] == pytest.approx(2 * [result["barrier_kcal_mol"]])
    dmc = shell.json(
        "pes",
        "dmc",
        WELL,
        "right.xyz",
        "--node",
        "x0",
        "--splitting",
        "--walkers",
        2000,
        "--steps",
        2000,
        "--report",
        "d.html",
    )
    assert abs(dmc["splitting_cm1"] - 22.4867) < 3 * dmc["splitting_error_cm1"]


def test_ammonia_inverts_with_the_defaults(shell, examples):
    result = shell.json("pes", "instanton", "xtb", examples / "ammonia.xyz")
    assert result["splitting_cm1"] == pytest.approx(
        0.79, rel=0.2
    )  # measured; xTB's barrier is near
    assert len(result["levels_cm1"]) == 2 and result["equivalent_paths"] == 1


def test_corrections_committees_and_compare(shell, tmp_path, examples):
    water = examples / "water.xyz"
    shell.json("pes", "sample", "xtb", water, "-n", 60, "-o", "s.h5")
    shell.json("pes", "label", "xtb", "s.h5", "-o", "l.h5", "--threads", 1)
    fit = shell.json(
        "pes", "fit", "gdml", "l.h5", "-o", "delta.h5", "--baseline", "xtb:gfn1", "--max-rows", 150
    )
    assert fit["subset"] and fit["permutations"] == 2
    shell.json("pes", "fit", "pip", "l.h5", "-o", "many.h5", "--order", 5, "--committee", 3)
    surfaces = shell.json(
        "pes", "compare", "xtb", "delta.h5", "many.h5", "--data", "l.h5", "--report", "c.html"
    )["surfaces"]
    exact, *fits = (surface["points"][0]["frequencies_cm1"] for surface in surfaces)
    assert fits == [pytest.approx(exact, abs=20)] * 2
    assert (
        surfaces[0]["energy_rmse_ev"] == 0 and surfaces[2]["energy_us"] < surfaces[0]["energy_us"]
    )
    assert shell.json("pes", "info", "delta.h5")["baseline"].startswith("GFN1")
