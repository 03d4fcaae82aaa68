"""pes fit physnet, schnet, allegro, mace and pipnn."""

import os
import shutil
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from typer import Exit, Option

from pes_cli.console import note
from pes_cli.fits.kind import FitJob, FitKind, Fitted, Request
from pes_cli.options import Device, check_outputs, use_device

if TYPE_CHECKING:
    from pes_core import PermutationGroup
    from pes_data import Dataset
    from pes_nn import Invariants

_FULL_SYMMETRY_UP_TO = 8  # atoms


@dataclass(frozen=True)
class RecipeOptions:
    max_minutes: Annotated[
        float | None, Option(help="Training time of each model.  [default: 10, unless --epochs]")
    ] = None
    epochs: Annotated[int | None, Option(help="Alone, this makes a run repeatable.")] = None
    batch: Annotated[int | None, Option(help="Frames in a step.  [default: by data and time]")] = (
        None
    )
    learning_rate: Annotated[float | None, Option(help="The highest.  [default: the model's]")] = (
        None
    )
    schedule: Annotated[str, Option(help="linear, plateau or two-stage.")] = "linear"
    optimiser: Annotated[str, Option(help="soap or amsgrad.")] = "soap"
    loss: Annotated[
        str | None, Option(help="mae, huber or mse.  [default: huber for one molecule, else mae]")
    ] = None
    energy_weight: Annotated[float, Option(help="Of the energy error over √atoms, in eV.")] = 1.0
    force_weight: Annotated[float, Option(help="Of an atom's force error, in eV/Å.")] = 1.0
    dipole_weight: Annotated[float, Option(help="Of the dipole error, in e Å.")] = 0.5
    pair_weight: Annotated[
        float, Option(help="Of the errors of differences between two frames of one system.")
    ] = 0.5
    patience: Annotated[int, Option(help="Stop after this many validations without gain.")] = 50
    averaging: Annotated[float, Option(help="Decay of the running average of weights.")] = 0.99


@dataclass(frozen=True)
class NetworkOptions:
    preset: Annotated[str, Option(help="small, published or, for pipnn, perceptron.")] = "small"
    size: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Such as features=64 or cutoff=6. Repeatable."),
    ] = None
    start: Annotated[Path | None, Option(metavar="MODEL", help="Fine-tune this network.")] = None
    stream: Annotated[bool, Option("--stream", help="Hold one data file in memory at a time.")] = (
        False
    )
    device: Device = "auto"

    def sizes(self) -> dict[str, float]:
        from pes_data import InputError
        from pes_data.xyz_syntax import scalar

        found = {
            name.strip().lower(): scalar(value.strip())
            for name, _, value in (text.partition("=") for text in self.size or ())
        }
        if not all(type(value) in (int, float) for value in found.values()):
            raise InputError("Write --size NAME=NUMBER, such as features=64.")
        return found


@dataclass(frozen=True, kw_only=True)
class Network(FitKind):
    """What the architectures of pes-nn share."""

    architecture: ClassVar[str]
    network: NetworkOptions
    recipe: RecipeOptions

    def prepare(self, job: FitJob) -> None:
        from pes_cli.networks import load_network, require_networks
        from pes_data import InputError

        require_networks()
        from pes_nn import Recipe

        check_outputs([job.output], [self.network.start or ""])
        use_device(self.network.device)
        is_in_parts = self.network.stream or int(os.environ.get("WORLD_SIZE", 1)) > 1
        if is_in_parts and (job.options.baseline or job.options.committee):
            raise InputError("--baseline and --committee go with neither --stream nor torchrun.")
        # Both refuse what is wrong before the data are read, which may take minutes.
        Recipe(**asdict(self.recipe))
        if self.network.start:
            load_network(self.network.start)

    def read(self, job: FitJob) -> Any:
        from pes_data.streaming import Part

        if not self.network.stream:
            return super().read(job)
        return [Part(file, partial(job.source.read, [file], True)) for file in job.files]

    def invariants(self, data: "Dataset", within: "PermutationGroup | None") -> "Invariants | None":
        """Return the inputs of an architecture that does not learn its own."""
        return None

    def learn(self, data: "Dataset", request: Request, job: FitJob) -> Fitted:
        from pes_cli.networks import load_network
        from pes_nn import DivergedError, Recipe, fit_network

        network = self.network
        start = load_network(network.start) if network.start else None
        inputs = None if start or network.stream else self.invariants(data, request.within)
        try:
            fit = fit_network(
                data,
                self.architecture,
                preset=network.preset.lower(),
                sizes=network.sizes(),
                recipe=Recipe(**asdict(self.recipe)),
                start=start,
                invariants=inputs,
                checkpoints=_checkpoints(job),
                holdout=request.holdout,
                seed=request.seed,
                progress=request.progress,
            )
        except DivergedError as error:
            best = _checkpoints(job) / "best.h5"
            error.model.save(best)
            note(f"The best model so far is {best}.")
            raise
        if os.environ.get("RANK", "0") != "0":  # Under torchrun, the first process reports.
            raise Exit
        last = fit.curve[-1]
        weights = fit.model.describe()["weights"]
        result = {
            "weights": weights,
            "epochs": last["epoch"],
            "training_seconds": last["seconds"],
            "ending": fit.ending,
            "learning_curve": fit.curve,
        }
        summary = [
            ("network", f"{self.architecture}, {weights:,} weights"),
            ("training", f"{fit.ending} after {last['epoch']:.1f} epochs, {last['seconds']:.0f} s"),
        ]
        return Fitted(fit.model, fit.train, fit.holdout, result, summary)

    def tidy(self, job: FitJob) -> None:
        if _checkpoints(job).is_dir():
            shutil.rmtree(_checkpoints(job))


def _checkpoints(job: FitJob) -> Path:
    return job.output.with_name(job.output.name + ".checkpoints")


class PhysNet(Network):
    """PhysNet: message passing with charges, dipoles and electrostatics."""

    architecture = "physnet"


class SchNet(Network):
    """SchNet: continuous-filter convolutions."""

    architecture = "schnet"


class Allegro(Network):
    """Allegro: strictly local equivariant features."""

    architecture = "allegro"


class Mace(Network):
    """MACE: equivariant messages of higher body order."""

    architecture = "mace"


@dataclass(frozen=True)
class PipNN(Network):
    """PIP-NN: a perceptron on invariant polynomials of one molecule."""

    architecture = "pipnn"
    order: Annotated[int | None, Option(min=1, help="Highest degree of the invariants.")] = None
    symmetry: Annotated[
        str | None, Option(help="As for gdml.  [default: full up to 8 atoms, then auto]")
    ] = None

    def invariants(self, data: "Dataset", within: "PermutationGroup | None") -> "Invariants":
        from pes_cli.networks import invariants_of
        from pes_core.binding import in_one_order
        from pes_core.roles import parse_symmetry
        from pes_gdml.symmetries import find_symmetries

        first = data[0].molecule
        default = "full" if first.n_atoms <= _FULL_SYMMETRY_UP_TO else "auto"
        text = (self.symmetry or default).lower()
        data = in_one_order(data, text in ("full", "auto"))
        group = parse_symmetry("full" if text == "auto" else text, first, within)
        if text == "auto":
            group = find_symmetries(data, group)
        return invariants_of(data, group, self.order)
