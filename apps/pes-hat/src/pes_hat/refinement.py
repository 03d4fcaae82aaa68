"""pes-hat refine: label the frames of steered dynamics on which a committee disagrees."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pes_cli.commands.md import DynamicsOptions
from pes_cli.console import note, progress_bars, show
from pes_cli.options import Scheduler
from pes_hat.dynamics import Stiffness, read_systems
from pes_hat.generate import SOLVATED_XTB, Folder

_STARTS, _REPLAYED = 4, 3  # systems in a round; old frames for each new one


def refine(
    model: Annotated[Path, Argument(metavar="MODEL", help="A network trained on FOLDER.")],
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Of pes-hat generate.")],
    output: Folder,
    *,
    level: Annotated[
        str, Option(metavar="SURFACE", help="That of the folder's labels.")
    ] = SOLVATED_XTB,
    rounds: Annotated[int, Option(min=1, max=200, help="At most.")] = 5,
    points: Annotated[int, Option(min=1, max=100_000, help="Labels in a round, at most.")] = 100,
    threshold: Annotated[float, Option(min=0, help="Spread of an atom's force, in eV/Å.")] = 0.2,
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
    from pes_core import GeometryError, Potential, load
    from pes_data import Dataset, InputError, read, write
    from pes_delta import Committee, fit_committee
    from pes_sample.replicas import Steering, force_disagreement, run_dynamics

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
    systems, history = (
        list(read_systems(folder / "train.h5", None, len(old)).values()),
        list[dict[str, Any]](),
    )

    def fit(new: Dataset) -> Potential:
        write(output / "data.h5", new)
        replayed = np.random.default_rng([options.seed, len(new)]).permutation(len(old))[
            : max(300, _REPLAYED * len(new))
        ]
        data, recipe = Dataset.concatenate([old[replayed], new]), Recipe(max_minutes=max_minutes)
        found = fit_committee(
            data,
            lambda part: (
                fit_network(
                    part,
                    start.architecture,
                    start=start,
                    recipe=recipe,
                    holdout=0,
                    progress=progress,
                ).model
            ),
            committee,
            options.seed,
        )
        found.save(output / "model.h5")
        return found

    def visited(potential: Potential, number: int) -> tuple[Dataset, Any]:
        parts, spreads = [], []
        for i in np.random.default_rng([options.seed, number]).permutation(len(systems))[:_STARTS]:
            one, fast = systems[i], potential.in_float32()
            try:
                frames = run_dynamics(
                    fast.surface(one.molecule),
                    one.start,
                    settings,
                    Steering(one.atoms, stiffness),
                    progress,
                ).frames()
            except GeometryError as error:
                frames = error.geometries[:1]
            members = (
                [m.surface(one.molecule) for m in fast.members]
                if isinstance(fast, Committee)
                else None
            )
            spreads.append(
                force_disagreement(members, frames.positions)
                if members
                else np.random.default_rng(i).random(len(frames))
            )
            parts.append(
                frames.with_columns(
                    system=[f"round{number}-{i}-{k // 5}" for k in range(len(frames))]
                )
            )
        return Dataset.concatenate(parts), np.concatenate(spreads)

    def first() -> pes_sample.Wanted:
        frames, order = visited(start, 0)
        return pes_sample.Wanted(frames[np.argsort(order)[:points]], "steered dynamics")

    def observe(potential: Potential, number: int) -> Any:
        frames, spreads = visited(potential, number + 1)
        if not spreads.any():
            # No copy bettered the starting model, so their agreement says nothing.
            note("The copies are identical. Raise --max-minutes.")
            spreads = np.full(len(frames), threshold + 1.0)
        doubtful = np.argsort(-spreads)[: min(points, int(np.sum(spreads > threshold)))]
        history.append(
            {
                "round": number,
                "doubtful_share": float(np.mean(spreads > threshold)),
                "largest_spread_ev_per_a": float(spreads.max()),
            }
        )
        note(
            f"Round {number + 1}: the copies disagree on {history[-1]['doubtful_share']:.0%} of "
            "the frames."
        )
        return (
            pes_sample.Wanted(frames[doubtful], "disagreement")
            if len(doubtful) and number + 1 < rounds
            else not len(doubtful)
        )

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
    show(result | {"rounds": history}, options.as_json, list(result.items()))
