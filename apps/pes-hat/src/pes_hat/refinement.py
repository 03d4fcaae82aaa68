"""pes-hat refine: label the frames of steered dynamics on which a committee disagrees."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pes_cli.commands.md import DynamicsOptions
from pes_cli.console import note, progress_bars, show
from pes_cli.options import Scheduler
from pes_hat.generate import SOLVATED_XTB, Folder
from pes_hat.systems import Stiffness, read_systems

_OLD_FOR_A_NEW = 10  # new frames are repeated until they have this share of the training


def refine(
    model: Annotated[Path, Argument(metavar="MODEL", help="A network trained on FOLDER.")],
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Of pes-hat generate.")],
    output: Folder,
    *,
    level: Annotated[
        str, Option(metavar="SURFACE", help="That of the folder's labels.")
    ] = SOLVATED_XTB,
    rounds: Annotated[int, Option(min=1, max=200, help="At most.")] = 5,
    systems: Annotated[int, Option(min=1, max=10_000, help="Steered in a round.")] = 4,
    points: Annotated[int, Option(min=1, max=100_000, help="Labels in a round, at most.")] = 100,
    threshold: Annotated[float, Option(min=0, help="Spread of an atom's force, in eV/Å.")] = 0.1,
    committee: Annotated[
        int, Option(min=2, max=100, help="Copies, fine-tuned on different frames.")
    ] = 3,
    max_minutes: Annotated[float, Option(help="For each copy in each round.")] = 2.0,
    stiffness: Stiffness = 5.0,
    scheduler: Scheduler = None,
    options: DynamicsOptions,
) -> None:
    """Steer training systems, label where copies of the model disagree, fine-tune, and repeat."""
    import numpy as np

    import pes_sample
    from pes_cli.networks import load_network, require_networks
    from pes_cli.study import labeller, open_study
    from pes_core import Potential, load, prediction_errors
    from pes_data import Dataset, InputError, read, write
    from pes_delta import Committee, fit_committee
    from pes_sample.hat.exploration import Visited, explore

    require_networks()
    from pes_nn import Recipe, fit_network

    settings, start, old, method = (
        options.prepared(1),
        load_network(model),
        read(folder / "train.h5"),
        load(level),
    )
    if old.level != method.level:
        raise InputError(
            f"{folder} was labelled with {old.level}, not {method.level}. Pass --level."
        )
    starts = list(read_systems(folder / "train.h5", None, len(old)).values())
    latest: Potential = start
    history: list[dict[str, Any]] = []

    def fit(new: Dataset) -> Potential:
        nonlocal latest
        write(output / "data.h5", new)
        number = int(new.columns["round"].max())
        before = prediction_errors(latest, new[new.columns["round"] == number], progress)
        history.append({"round": number, "force_mae_before_ev_per_a": before.force_mae})

        def tuned(part: Dataset) -> Potential:
            # All the old frames stay, so that nothing is forgotten; only new ones can validate.
            copies = max(1, len(old) // (_OLD_FOR_A_NEW * len(part)))
            return fit_network(
                Dataset.concatenate([old, *[part] * copies]),
                start.architecture,
                start=start,
                recipe=Recipe(max_minutes=max_minutes),
                holdout=0,
                validation=new[~np.isin(new.columns["system"], part.columns["system"])],
                seed=int(part.digest()[:7], 16),
                progress=progress,
            ).model

        latest = fit_committee(new, tuned, committee, options.seed)
        latest.save(output / "model.h5")
        return latest

    def visited(potential: Potential, number: int) -> Visited:
        rows = np.random.default_rng([options.seed, number]).permutation(len(starts))[:systems]
        members = potential.members if isinstance(potential, Committee) else [potential]
        chosen = {f"round{number}-{i}": starts[i] for i in rows}
        return explore(members, chosen, settings, stiffness, progress)

    def first() -> pes_sample.Wanted:
        return pes_sample.Wanted(visited(start, 0).doubtful(0, points), "steered dynamics")

    def observe(potential: Potential, number: int) -> Any:
        found = visited(potential, number + 1)
        spreads, limit = found.spreads[np.isfinite(found.spreads)], threshold
        if len(spreads) and not spreads.any():
            # No copy bettered the starting model, so their agreement says nothing.
            note("The copies are identical. Raise --max-minutes.")
            limit = -1.0
        share = float(np.mean(found.spreads > limit))
        history[-1] |= {
            "doubtful_share": share,
            "largest_spread_ev_per_a": float(spreads.max(initial=0)),
            "failed_runs": len(found.spreads) - len(spreads),
        }
        note(f"Round {number + 1}: the copies disagree on {share:.0%} of the frames.")
        if share and number + 1 < rounds:
            return pes_sample.Wanted(found.doubtful(limit, points), "disagreement")
        return not share

    identity = {
        "study": "hat refinement",
        "model": start.level,
        "level": method.level,
        "seed": options.seed,
    }
    with (
        open_study(output, identity),
        pes_sample.workers_for(scheduler) as workers,
        progress_bars() as progress,
    ):
        label = labeller(method, pes_sample.LabelStore(output / "labels.jsonl"), workers, progress)
        done = pes_sample.refine(
            first,
            label=label,
            fit=fit,
            observe=observe,
            max_rounds=rounds,
            folder=output / "rounds",
        )
    result = {
        "status": "settled" if done.result else "short of target",
        "labels": len(done.data),
        "model": str(output / "model.h5"),
    }
    rows: list[Any] = [
        ("round", "force MAE on its frames before training / meV Å⁻¹", "doubtful after")
    ]
    rows += [
        (
            r["round"] + 1,
            f"{1000 * r['force_mae_before_ev_per_a']:.0f}",
            f"{r['doubtful_share']:.0%}",
        )
        for r in history
    ]
    show(result | {"rounds": history}, options.as_json, rows, list(result.items()))
