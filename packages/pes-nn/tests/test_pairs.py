from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from pes_data import Dataset, Molecule  # noqa: E402
from pes_nn import Recipe, fit_network  # noqa: E402
from pes_nn.layers import Output  # noqa: E402
from pes_nn.objective import Batch, Objective  # noqa: E402
from pes_nn.stream import Stream  # noqa: E402


def frames(systems):
    count = len(systems)
    positions = np.zeros((count, 2, 3))
    positions[:, 1, 0] = np.linspace(0.7, 0.8, count)
    data = Dataset.from_arrays(Molecule([1, 1]), positions, np.linspace(0, 0.1, count))
    return data.with_columns(system=systems, row=np.arange(count))


@settings(max_examples=30, derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(0, 12), min_size=2, max_size=40), st.integers(1, 9))
def test_an_epoch_has_every_frame_once_and_parts_no_pair(systems, size):
    data = frames(systems)
    stream = Stream.of(data, 0, 0, chosen=data)
    source = stream.batches(size, 0, 0)
    batches = [next(source) for _ in range(stream.steps(size))]
    assert all(map(len, batches))
    assert sorted(row for batch in batches for row in batch.columns["row"]) == [*range(len(data))]
    if len(data) >= 2 * len(batches):
        alone = sum((np.bincount(list(batch.columns["system"])) % 2).sum() for batch in batches)
        assert alone == (np.bincount(systems) % 2).sum()


def test_an_error_that_a_pair_shares_costs_it_nothing():
    data = frames(["a", "a", "b", "b"])
    model = fit_network(data, "schnet", sizes={"features": 2}, recipe=Recipe(epochs=1)).model
    batch = Batch.of(data, model.composition, 5.0, torch.device("cpu"), torch.float64)
    recipe = Recipe(energy_weight=0, pair_weight=0.5)

    def loss(misses, recipe=recipe):
        objective = Objective(model.network, model.composition, recipe)
        return float(objective.without_forces(batch, Output(batch.energies + torch.tensor(misses))))

    assert loss([3.0, 3.0, -1.0, -1.0]) == pytest.approx(0, abs=1e-3)
    assert loss([3.0, 2.0, -1.0, 2.0]) == pytest.approx(0.5 * (1 + 3) / 2, abs=1e-3)
    assert loss([3.0, 2.0, -1.0, 2.0], replace(recipe, pair_weight=0)) == 0


def test_the_forces_of_a_pair_count_by_their_difference():
    data = frames(["a", "a"])
    data = replace(data, atom_forces=np.zeros((4, 3)))
    model = fit_network(
        data, "schnet", sizes={"features": 2}, recipe=Recipe(epochs=1), holdout=0
    ).model
    model.network.settings["scale"] = 1.0
    batch = Batch.of(data, model.composition, 5.0, torch.device("cpu"), torch.float64)
    objective = Objective(model.network, model.composition, Recipe(loss="mae"))
    shared = torch.tensor([[1.0, 0, 0], [-1, 0, 0]] * 2, dtype=torch.float64)
    opposed = shared * torch.tensor([[1], [1], [-1], [-1]])
    assert float(objective.of_forces(batch, shared)) == pytest.approx(1, abs=0.01)
    assert float(objective.of_forces(batch, opposed)) == pytest.approx(1 + 2 * 2, abs=0.01)
