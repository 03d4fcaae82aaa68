import pytest

from pes_core import load
from pes_reference import Xtb


@pytest.mark.parametrize(
    "name",
    [
        "xtb",
        "xtb:gfn1,solvent=water,accuracy=1",
        "xtb,epsilon=10",
        "xtb,epsilon=4.5,cosmo=true",
        "xtb,epsilon=10,born_radii=cosmo,accuracy=1e-5",
    ],
)
def test_a_level_names_its_method(name):
    assert Xtb.of_level(load(name).level).name == load(name).name


@pytest.mark.parametrize("level", ["", "b3lyp", "GFN2-xTB (tblite 0.1, accuracy 0.001)"])
def test_other_levels_name_none(level):
    assert Xtb.of_level(level) is None
