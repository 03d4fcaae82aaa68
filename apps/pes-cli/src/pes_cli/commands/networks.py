"""pes fit physnet, schnet, allegro, mace and pipnn."""

import os
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from pes_cli.console import note
from pes_cli.fit_flow import FitOptions, Fitted, run_fit
from pes_cli.options import DataFiles, DataOptions, Device, Output, check_outputs, use_device

if TYPE_CHECKING:
    from pes_core import PermutationGroup
    from pes_data import Dataset

DESCRIPTIONS = {
    "physnet": "PhysNet: message passing with charges, dipoles and electrostatics.",
    "schnet": "SchNet: continuous-filter convolutions.",
    "allegro": "Allegro: strictly local equivariant features.",
    "mace": "MACE: equivariant messages of higher body order.",
}
_FULL_SYMMETRY_UP_TO = 8  # atoms


@dataclass(frozen=True)
class RecipeOptions:
    max_minutes: Annotated[
        float | None, Option(help="Training time of each model.  [default: 10, unless --epochs]")
    ] = None
    epochs: Annotated[int | None, Option(help="Alone, this makes a run repeatable.")] = None
    batch: Annotated[int | None, Option(help="Frames in a step.  [default: about 75 atoms]")] = None
    learning_rate: Annotated[float | None, Option(help="The highest.  [default: the model's]")] = (
        None
    )
    schedule: Annotated[str, Option(help="linear, plateau or two-stage.")] = "linear"
    optimiser: Annotated[str, Option(help="soap or amsgrad.")] = "soap"
    loss: Annotated[str, Option(help="mae or mse.")] = "mae"
    energy_weight: Annotated[float, Option(help="Of the energy error over √atoms, in eV.")] = 1.0
    force_weight: Annotated[float, Option(help="Of an atom's force error, in eV/Å.")] = 1.0
    dipole_weight: Annotated[float, Option(help="Of the dipole error, in e Å.")] = 0.5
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


def command_for(kind: str) -> Callable[..., None]:
    def fit(
        files: DataFiles,
        output: Output,
        *,
        network: NetworkOptions,
        recipe: RecipeOptions,
        options: FitOptions,
        source: DataOptions,
    ) -> None:
        _fit(kind, files, output, network, recipe, options, source, lambda data, within: None)

    fit.__doc__ = DESCRIPTIONS[kind]
    return fit


def pipnn(
    files: DataFiles,
    output: Output,
    *,
    order: Annotated[int | None, Option(min=1, help="Highest degree of the invariants.")] = None,
    symmetry: Annotated[
        str | None, Option(help="As for gdml.  [default: full up to 8 atoms, then auto]")
    ] = None,
    network: NetworkOptions,
    recipe: RecipeOptions,
    options: FitOptions,
    source: DataOptions,
) -> None:
    """PIP-NN: a perceptron on invariant polynomials of one molecule."""

    def invariants(data: "Dataset", within: "PermutationGroup | None") -> Any:
        from pes_cli.networks import invariants_of
        from pes_core.binding import in_one_order
        from pes_core.roles import parse_symmetry
        from pes_gdml.symmetries import find_symmetries

        first = data[0].molecule
        text = (symmetry or ("full" if first.n_atoms <= _FULL_SYMMETRY_UP_TO else "auto")).lower()
        data = in_one_order(data, text in ("full", "auto"))
        group = parse_symmetry("full" if text == "auto" else text, first, within)
        return invariants_of(data, find_symmetries(data, group) if text == "auto" else group, order)

    _fit("pipnn", files, output, network, recipe, options, source, invariants)


def _fit(
    kind: str,
    files: list[Path],
    output: Path,
    network: NetworkOptions,
    recipe: RecipeOptions,
    options: FitOptions,
    source: DataOptions,
    invariants: Callable[..., Any],
) -> None:
    from pes_cli.networks import load_network, require_networks
    from pes_data import InputError
    from pes_data.streaming import Part

    require_networks()
    from pes_nn import DivergedError, Recipe, fit_network

    check_outputs([output], [network.start or ""])
    use_device(network.device)
    is_helper = os.environ.get("RANK", "0") != "0"
    if (network.stream or int(os.environ.get("WORLD_SIZE", 1)) > 1) and (
        options.baseline or options.committee
    ):
        raise InputError("--baseline and --committee go with neither --stream nor torchrun.")
    settings, start = (
        Recipe(**asdict(recipe)),
        load_network(network.start) if network.start else None,
    )
    folder = output.with_name(output.name + ".checkpoints")

    def learn(data: Any, within: "PermutationGroup | None", **common: Any) -> Fitted:
        inputs = None if start or network.stream else invariants(data, within)
        try:
            fit = fit_network(
                data,
                kind,
                preset=network.preset.lower(),
                sizes=network.sizes(),
                recipe=settings,
                start=start,
                invariants=inputs,
                checkpoints=folder,
                **common,
            )
        except DivergedError as error:
            error.model.save(folder / "best.h5")
            note(f"The best model so far is {folder / 'best.h5'}.")
            raise
        if is_helper:
            raise Exit
        last, weights = fit.curve[-1], fit.model.describe()["weights"]
        result = {
            "weights": weights,
            "epochs": last["epoch"],
            "training_seconds": last["seconds"],
            "ending": fit.ending,
        }
        summary = [
            ("network", f"{kind}, {weights:,} weights"),
            ("training", f"{fit.ending} after {last['epoch']:.1f} epochs, {last['seconds']:.0f} s"),
        ]
        return Fitted(
            fit.model, fit.train, fit.holdout, result | {"learning_curve": fit.curve}, summary, []
        )

    parts = [Part(file, partial(source.read, [file], True)) for file in files]
    run_fit(learn, files, output, options, source, parts if network.stream else None)
    if folder.is_dir():
        shutil.rmtree(folder)
