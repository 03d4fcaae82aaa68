"""pes-hat barriers: errors by model, training size and system size."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pes_cli.console import progress_bars, show
from pes_cli.options import (
    Device,
    Json,
    ReportFile,
    Seed,
    Threads,
    check_outputs,
    use_device,
    use_threads,
    whole_numbers,
)

if TYPE_CHECKING:
    from pes_core import Potential, Progress


def barriers(
    folders: Annotated[
        list[Path],
        Argument(metavar="FOLDER...", help="Test systems; the first folder also trains."),
    ],
    *,
    model: Annotated[
        list[str] | None,
        Option(metavar="SURFACE", help="A model, a level, or a relabelled folder. Repeatable."),
    ] = None,
    train: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="schnet, allegro, mace or physnet. Repeatable."),
    ] = None,
    sizes: Annotated[str, Option(help="Training frames, such as 500,2000.  [default: all]")] = "",
    max_minutes: Annotated[
        float, Option(help="Training time on all frames; less on fewer.")
    ] = 60.0,
    preset: Annotated[str, Option(help="small or published.")] = "small",
    small: Annotated[int, Option(min=1, help="Train on systems of at most this many atoms.")] = 50,
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = None,
    as_json: Json = False,
    report: ReportFile = None,
) -> None:
    """Compare barriers of unseen systems with their labels, training the models if asked."""
    from pes_core import load
    from pes_data import InputError, read
    from pes_hat import scores

    if not (model or train):
        raise InputError("Name a --model to test, or a kind to --train.")
    check_outputs([report], [*(model or ())])
    use_threads(threads)
    use_device(device)
    tests, rows = {folder: read(folder / "test.h5") for folder in folders}, []
    with progress_bars() as progress:
        models: list[tuple[str, Any]] = [
            (name, read(Path(name, "test.h5")) if Path(name).is_dir() else load(name))
            for name in model or ()
        ]
        for kind in train or ():
            for count in whole_numbers("--sizes", sizes) or [0]:
                models.append(
                    (
                        kind.lower(),
                        _trained(
                            folders[0],
                            kind.lower(),
                            preset,
                            count,
                            small,
                            max_minutes,
                            seed,
                            progress,
                        ),
                    )
                )
        for name, potential in models:
            for folder, data in tests.items():
                rows += [
                    {"model": name, "data": folder.name, **row}
                    for row in scores.of(potential, data, small, progress)
                ]
    show({"results": rows}, as_json, scores.table(rows))
    if report:
        scores.report(rows).write(report)


def _trained(
    folder: Path,
    kind: str,
    preset: str,
    count: int,
    small: int,
    minutes: float,
    seed: int,
    progress: "Progress",
) -> "Potential":
    import numpy as np

    from pes_cli.networks import require_networks
    from pes_core import load
    from pes_data import InputError, read

    require_networks()
    from pes_nn import Recipe, fit_network

    data = read(folder / "train.h5")
    data = data[np.array([m.n_atoms <= small for m in data.molecules])[data.molecule_index]]
    if not 2 <= (count := count or len(data)) <= len(data):
        raise InputError(
            f"{folder} has {len(data)} training frames of at most {small} atoms, so not {count}."
        )
    recipe = Recipe(max_minutes=minutes * count / len(data))
    path = (
        folder
        / "models"
        / f"{kind}-{preset}-{count}-{minutes:g}min-{seed}-{data[:count].digest()[:6]}.h5"
    )
    if not path.exists():
        fit_network(
            data[:count],
            kind,
            preset=preset,
            recipe=recipe,
            holdout=0,
            seed=seed,
            checkpoints=folder / "checkpoints",
            progress=progress,
        ).model.save(path)
    return load(path)
