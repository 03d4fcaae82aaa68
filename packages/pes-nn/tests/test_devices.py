import numpy as np
import pytest

torch = pytest.importorskip("torch")

from pes_core import load  # noqa: E402
from pes_core.threads import set_device  # noqa: E402
from pes_data import Dataset, Molecule  # noqa: E402
from pes_nn import Recipe, fit_network  # noqa: E402

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
WATER = Molecule([8, 1, 1])
SHAPE = np.array([[0, 0, 0], [0.96, 0, 0], [-0.24, 0.93, 0]])


@pytest.fixture(autouse=True)
def _default_device():
    yield
    set_device("auto")


@pytest.mark.parametrize("kind", ["mace", "allegro", "schnet", "physnet"])
def test_a_gpu_trains_and_predicts_as_a_cpu_does(kind):
    positions = SHAPE + np.random.default_rng(0).normal(0, 0.04, (100, 3, 3))
    labels = load("morse").surface(WATER).energy_and_forces(positions)
    data = Dataset.from_arrays(WATER, positions, *labels).with_columns(system=np.arange(100) // 2)
    curves = []
    for device in ("cpu", "cuda"):
        set_device(device)
        fit = fit_network(data, kind, recipe=Recipe(epochs=2, optimiser="amsgrad"))
        curves.append([point["loss"] for point in fit.curve])
    np.testing.assert_allclose(*curves, rtol=0.02)

    with_a_contact = np.array([*positions[:5], 0.5 * SHAPE])
    results = []
    for device in ("cpu", "cuda"):
        set_device(device)
        surface = fit.model.surface(WATER)
        results.append(surface.energy_and_forces(with_a_contact))
        results[-1] += (surface.hessian(SHAPE), surface.doubt(with_a_contact).force_errors)
    for on_cpu, on_gpu, tolerance in zip(*results, (1e-10, 1e-10, 1e-5, 1e-3)):
        np.testing.assert_allclose(on_gpu, on_cpu, rtol=tolerance, atol=tolerance)
