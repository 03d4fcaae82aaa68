import numpy as np
import pytest

from pes_core import (
    ConvergenceError,
    EvaluationError,
    HoleError,
    Potential,
    Surface,
    find_minimum,
    load,
)
from pes_data import Dataset, InputError, Molecule, units
from pes_data.geometry import pair_distances
from pes_sample import (
    LabelStore,
    Wanted,
    label,
    local_workers,
    refine,
    sample_dynamics,
    sample_normal_modes,
)

OH = Molecule.from_symbols("O H", charge=0)
HARMONIC = load("harmonic").surface(OH)
MINIMUM = find_minimum(HARMONIC, np.array([[0, 0, 0], [0, 0, 1.0]]))


def bonds(*lengths):
    return Dataset.from_arrays(OH, [[[0, 0, 0], [0, 0, r]] for r in lengths])


class Counting(Potential):
    """Fails beyond 2 Å, and is interrupted at one chosen call."""

    level = "counting"

    def __init__(self, interrupt_at=None):
        self.calls, self.interrupt_at = 0, interrupt_at

    def surface(self, molecule, reference=None):
        owner = self

        class Counted(Surface):
            is_costly = True

            def _energy_and_forces(self, batch):
                owner.calls += 1
                if owner.calls == owner.interrupt_at:
                    raise KeyboardInterrupt
                if pair_distances(batch).max() > 2:
                    raise EvaluationError("no SCF")
                return HARMONIC.energy_and_forces(batch)

        return Counted(molecule)


@pytest.mark.parametrize("temperature", [0, 4000])
def test_normal_mode_samples_hold_half_the_quantum_energy(temperature):
    data = sample_normal_modes(MINIMUM.modes, 20000, temperature=temperature, scale=(1, 1))
    quantum = 3700 * units.WAVENUMBER
    thermal = 1 / np.tanh(quantum / (2 * units.BOLTZMANN * temperature)) if temperature else 1
    assert HARMONIC.energy(data.positions).mean() == pytest.approx(thermal * quantum / 4, rel=0.04)


def test_dynamics_obeys_equipartition_and_names_its_trajectories():
    data = sample_dynamics(HARMONIC, MINIMUM.positions, 3000, temperatures=[500], interval=21, dt=1)
    assert HARMONIC.energy(data.positions).mean() == pytest.approx(250 * units.BOLTZMANN, rel=0.15)
    assert len(set(data.split(0.1)[1].columns["trajectory"])) == 1
    with pytest.raises(ConvergenceError, match="blew up"):
        sample_dynamics(HARMONIC, MINIMUM.positions, 10, dt=10)


def test_interruptions_and_failures_cost_no_other_label(tmp_path):
    data, path = bonds(1.0, 2.5, 1.1, 1.0, 1.2, 1.3).with_columns(n=range(6)), tmp_path / "labels"
    with pytest.raises(KeyboardInterrupt):
        label(Counting(interrupt_at=4), data, store=LabelStore(path))
    with path.open("a") as file:
        file.write('\n{"key": "cut sho')
    method = Counting()
    done = label(method, data, store=LabelStore(path))
    assert (method.calls, done.computed, done.failures) == (2, 2, {1: "no SCF"})
    assert done.data.columns["n"].tolist() == [0, 2, 3, 4, 5]
    np.testing.assert_array_equal(done.data.energies, HARMONIC.energy(done.data.positions))
    assert label(method, data, store=LabelStore(path)).computed == 0
    assert label(load("morse"), data, store=LabelStore(path)).computed == 5


def test_another_file_is_not_taken_for_a_store(tmp_path):
    (tmp_path / "thesis").write_text("Chapter 1")
    with pytest.raises(InputError, match="not a store"):
        LabelStore(tmp_path / "thesis")


def test_workers_give_the_same_labels():
    data = bonds(*np.linspace(0.8, 1.3, 30))
    with local_workers(2) as workers:
        parallel = label(load("xtb"), data, executor=workers).data
    assert parallel.digest() == label(load("xtb"), data).data.digest()
    assert parallel.has_dipole.all()


def test_refinement_labels_holes_and_resumes(tmp_path):
    method, store, observed = Counting(), LabelStore(), []

    def observe(data, number):
        observed.append(number)
        if observed == [0, 1, 2]:
            raise KeyboardInterrupt
        if len(data) < 5:
            raise HoleError("A hole. Mend it.", OH, bonds(1.2 + 0.1 * number).positions)
        return "clean"

    def run(**options):
        return refine(
            Wanted(bonds(1.0, 1.1), "start"),
            label=lambda wanted: label(method, wanted, store=store).data,
            fit=lambda data: data,
            observe=observe,
            **options,
        )

    with pytest.raises(KeyboardInterrupt):
        run(folder=tmp_path)
    refined = run(folder=tmp_path)
    assert (refined.result, method.calls, observed) == ("clean", 5, [0, 1, 2, 2, 3])
    assert refined.data.columns["reason"].tolist() == 2 * ["start"] + 3 * ["A hole"]
    with pytest.raises(ConvergenceError, match="after 2 rounds"):
        run(max_rounds=2)


def test_a_label_with_a_changed_digit_is_computed_again(tmp_path):
    path = tmp_path / "labels.jsonl"
    data = Dataset.from_arrays(Molecule([1, 9]), [[[0, 0, 0], [0, 0, 0.9]]])
    energy = label(load("xtb"), data, store=LabelStore(path)).data[0].energy
    path.write_text(path.read_text().replace(repr(energy), repr(energy + 1)))
    again = label(load("xtb"), data, store=LabelStore(path))
    assert (again.computed, again.data[0].energy) == (1, energy)
