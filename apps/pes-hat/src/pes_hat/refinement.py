"""pes-hat refine: label the frames of steered dynamics on which a model is least sure."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pes_cli.commands.md import DynamicsOptions
from pes_cli.console import Rows, note, progress_bars, show
from pes_cli.high_level import HighOptions, until_labels_are_wanted
from pes_cli.options import LabelUnits, LengthUnit, Scheduler
from pes_hat.generate import SOLVATED_XTB, Folder
from pes_hat.systems import Stiffness


def refine(
    model: Annotated[Path, Argument(metavar="MODEL", help="A network trained on FOLDER.")],
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Of pes-hat generate.")],
    output: Folder,
    *,
    level: Annotated[
        str, Option(help="That of the folder's labels: a method, a labelled pool, or manual.")
    ] = SOLVATED_XTB,
    labels: HighOptions,
    rounds: Annotated[int, Option(min=1, max=200, help="The most rounds to run.")] = 5,
    systems: Annotated[int, Option(min=1, max=10_000, help="Steered in a round.")] = 4,
    points: Annotated[int, Option(min=1, max=100_000, help="Labels in a round, at most.")] = 100,
    threshold: Annotated[
        float,
        Option(min=0, help="Label where an atom's expected force error is above this, in eV/Å."),
    ] = 0.5,
    committee: Annotated[
        int, Option(min=1, max=100, help="Copies to average, fine-tuned on different frames.")
    ] = 1,
    max_minutes: Annotated[float, Option(help="For each copy in each round.")] = 2.0,
    stiffness: Stiffness = 5.0,
    scheduler: Scheduler = None,
    options: DynamicsOptions,
    length_unit: LengthUnit = None,
    units: LabelUnits,
) -> None:
    """Steer training systems, label where the model is least sure, fine-tune, and repeat."""
    from pes_cli.networks import require_networks
    from pes_core import load
    from pes_data import Dataset, InputError, read
    from pes_delta import CommitteeLearner
    from pes_peptide import SteeringObservable
    from pes_sample import ManualLabels, run_study, workers_for

    require_networks()
    from pes_nn import FineTuning

    dynamics = options.prepared(1)
    start = load(model)
    training = read(folder / "train.h5")
    tuning = FineTuning(start, training, max_minutes)
    learner = tuning if committee == 1 else CommitteeLearner(tuning, committee)
    high = labels.open(level, units, length_unit, option="--level")
    if not isinstance(high, ManualLabels) and high.level not in (None, training.level):
        raise InputError(
            f"{folder} was labelled with {training.level}, not {high.level}. Pass --level."
        )
    observable = SteeringObservable(
        start,
        training,
        dynamics,
        rounds=rounds,
        systems=systems,
        points=points,
        threshold=threshold,
        stiffness=stiffness,
        pool=high if isinstance(high, Dataset) else None,
    )
    with (
        until_labels_are_wanted(options.as_json),
        workers_for(scheduler) as workers,
        progress_bars() as progress,
    ):
        study = run_study(
            observable,
            learner,
            high=high,
            folder=output,
            seed=options.seed,
            workers=workers,
            progress=progress,
            remark=note,
        )
    result = {
        "status": "settled" if study.is_met else "short of target",
        "labels": len(study.data),
        "model": str(output / "model.h5"),
    }
    # The engine's error is that of an observable's values, and this study has none.
    history = [{key: row[key] for key in row if key != "error"} for row in study.history]
    show(result | {"rounds": history}, options.as_json, _table(history), list(result.items()))


def _table(history: list[dict[str, Any]]) -> Rows:
    header = ("round", "force MAE on its frames before training / meV Å⁻¹", "doubtful after")
    return [header] + [
        (
            _cell(row, "round", "{:.0f}", offset=1),
            _cell(row, "force_mae_before_ev_per_a", "{:.0f}", scale=1000),
            _cell(row, "doubtful_share", "{:.0%}"),
        )
        for row in history
    ]


def _cell(row: Mapping[str, Any], key: str, form: str, scale: int = 1, offset: int = 0) -> str:
    """A stored row may lack a value, or be damaged."""
    value = row.get(key)
    return form.format(scale * value + offset) if isinstance(value, int | float) else "-"
