"""Data sets that are wrong only as a whole."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pes_data import Dataset, InputError, Molecule, read, read_all, write
from pes_data.errors import OutlierError
from pes_data.joining import join
from pes_data.streaming import joined_parts
from pes_data.units import BOHR

CASES = Path(__file__).parent / "cases" / "joined"
WATER = CASES / "water.extxyz.gz"


@pytest.fixture(scope="module")
def water():
    return read(WATER)


@pytest.fixture(params=["with forces", "energies only"])
def either(request, water):
    absent = np.full_like(water.atom_forces, np.nan)
    return water if request.param == "with forces" else replace(water, atom_forces=absent)


def shifted(data, by):
    return replace(data, energies=data.energies + by)


def resaved(data):
    """The same frames turned, mirrored, reordered and rounded."""
    turn = -Rotation.from_rotvec([0.3, 1.0, -2.0]).as_matrix()
    order = [2, 0, 1]
    positions = np.round(data.positions[:, order] @ turn + 3, 5)
    return Dataset.from_arrays(data.molecule.reordered(order), positions, data.energies.round(5))


def test_a_file_of_gradients_is_named():
    with pytest.raises(InputError, match=r"flip\.extxyz\.gz: .*sign of gradients"):
        read_all([WATER, CASES / "flip.extxyz.gz"])


def test_a_file_of_forces_per_bohr_is_named(water):
    few = replace(water[:10], atom_forces=water[:10].atom_forces * BOHR)
    with pytest.raises(InputError, match=r"few: .*per bohr, not per Å"):
        join([("many", water[10:]), ("few", few)])


def test_another_zero_of_energy_is_named():
    with pytest.raises(InputError, match=r"water_other_zero\.extxyz\.gz, frame 0 .* eV below"):
        read_all([WATER, CASES / "water_other_zero.extxyz.gz"], outliers="keep")


@pytest.mark.parametrize("offset", [0.3, -19.0, 2000.0])
def test_an_offset_is_found_and_measured(either, offset):
    with pytest.raises(InputError, match=r"b, frame 0 .* lie (\S+) eV") as error:
        join([("a", either[:100]), ("b", shifted(either[100:], offset))])
    assert float(str(error.value).split(" lie ")[1].split()[0]) == pytest.approx(abs(offset), 0.05)


def test_two_zeros_in_one_file(either):
    with pytest.raises(InputError, match="zeros of energy"):
        join([("a", shifted(either, 19.0 * (np.arange(150) >= 100)))], "keep")


def test_shuffled_energies(either, tmp_path):
    energies = np.random.default_rng(0).permutation(either.energies)
    write(tmp_path / "a.extxyz", replace(either, energies=energies))
    with pytest.raises(InputError, match=r"a\.extxyz: .*shuffled"):
        read(tmp_path / "a.extxyz")


@pytest.mark.parametrize("offset", [2.0, -30.0])
def test_a_lone_outlier_is_named_and_can_be_dropped(either, offset):
    parts = [("a", either[:100]), ("b", shifted(either[100:], offset * (np.arange(50) == 7)))]
    with pytest.raises(OutlierError, match=r"^1 frame.*\nb, frame 7: "):
        join(parts)
    notes = []
    assert join(parts, "drop", notes.append).digest() == either[np.arange(150) != 107].digest()
    assert "b, frame 7" in notes[0]
    assert len(join(parts, "keep")) == 150


def test_copies_with_other_energies(water):
    with pytest.raises(InputError, match=r"b, frame 0 is the geometry of a, frame 0"):
        join([("a", water), ("b", shifted(resaved(water[:4]), 0.5))])


def test_sound_data_pass_however_they_are_divided(either):
    by_energy = np.argsort(either.energies)
    for cuts in ([3], [75], [10, 20, 140], range(1, 150)):
        for order in (np.arange(150), by_energy):
            assert len(join(list(enumerate(either[r] for r in np.split(order, cuts))))) == 150


@pytest.mark.parametrize(
    "name", ["malonaldehyde/wang-ccsdt-cbs.extxyz.gz", "h3o2/h3o2-train.extxyz.gz"]
)
def test_published_data_pass_and_one_wrong_frame_does_not(shared_data, name):
    data = read_all([shared_data / name])
    with pytest.raises(OutlierError, match="a, frame 2345:"):
        join([("a", shifted(data, -5.0 * (np.arange(len(data)) == 2345)))])


@pytest.mark.parametrize("seed", range(3))
def test_copies_never_straddle_a_split(water, seed):
    twice = Dataset.concatenate([water, resaved(water)]).with_columns(row=np.arange(300) % 150)
    train, held = twice.split(0.1, seed)
    assert not set(train.columns["row"]) & set(held.columns["row"])
    assert held[:15].digest() == water.split(0.1, seed)[1].digest()


def test_a_fine_scan_is_not_one_chain_of_copies():
    positions = np.zeros((5000, 2, 3))
    positions[:, 1, 2] = np.linspace(0.9, 1.1, 5000)
    held = Dataset.from_arrays(Molecule([8, 1]), positions).split(0.1)[1]
    assert len(held) == pytest.approx(500, rel=0.1)
    assert np.histogram(held.positions[:, 1, 2], 10)[0].min() > 0


def test_parts_read_one_at_a_time(water):
    parts = joined_parts([lambda: water[:100], lambda: resaved(water[50:])])
    assert [len(part()) for part in parts] == [100, 50]
    with pytest.raises(InputError, match="part 1, frame 0"):
        joined_parts([lambda: water[:100], lambda: shifted(water[100:], 3.0)])


def test_a_new_name_does_not_join_two_levels(water, tmp_path):
    write(tmp_path / "b.extxyz", replace(water, level="HF"))
    with pytest.raises(InputError, match=r"mix levels.*HF in .*b\.extxyz"):
        read_all([WATER, tmp_path / "b.extxyz"], level="mine")
    notes = []
    assert read_all([WATER], level="mine", notify=notes.append).level == "mine"
    assert "GFN2-xTB" in notes[0]
