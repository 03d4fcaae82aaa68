"""A model's errors on test paths, as rows, a table and a report."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from pes_cli.console import Rows, note
from pes_core import Potential, Progress
from pes_data import Dataset, InputError
from pes_sample.hat.barriers import scan_barriers, whole_paths

if TYPE_CHECKING:
    from pes_cli.report import Report

Row = dict[str, Any]


def of(model: Potential | Dataset, data: Dataset, small: int, progress: Progress) -> list[Row]:
    """Return a row for each group of systems. A data set stands for the level of its labels."""
    paths, groups, refused = whole_paths(data), defaultdict(list), defaultdict[str, int](int)
    others = whole_paths(model) if isinstance(model, Dataset) else {}
    for done, (name, rows) in enumerate(paths.items(), 1):
        path = data[rows]
        kind, is_small = path[0].columns.get("kind"), path.molecule.n_atoms <= small
        group = kind if kind in ("parent", "child") else f"{'≤' if is_small else '>'} {small} atoms"
        try:
            if not isinstance(model, Dataset):
                surface = model.in_float32().surface(path.molecule, path.positions[0])
                (energies, forces), outside = (
                    surface.energy_and_forces(path.positions),
                    surface.outside(path.positions).mean(),
                )
            elif name in others and np.array_equal(
                (other := model[others[name]]).positions, path.positions
            ):
                energies, forces, outside = other.energies, other.forces, 0.0
            else:
                raise InputError("The relabelled folder lacks it.")
        except InputError as error:
            note(f"Leaving out {name}: {error}")
            refused[group] += 1
            continue
        misses = np.abs(energies - path.energies).mean(), np.abs(forces - path.forces).mean()
        groups[group].append(
            [*misses, outside, *scan_barriers(path.energies), *scan_barriers(energies)]
        )
        progress("Testing", done, len(paths))
    if not groups:
        raise InputError("No test system could be compared.")
    found = []
    for group, values in sorted(groups.items(), reverse=True):
        table = np.array(values)
        each = np.abs(table[:, 3:5] - table[:, 5:]).mean(axis=1)
        found.append(
            {
                "training_frames": None
                if isinstance(model, Dataset)
                else model.describe().get("frames"),
                "group": group,
                "systems": len(table),
                "refused": refused[group],
                "energy_mae_ev": table[:, 0].mean(),
                "force_mae_ev_per_a": table[:, 1].mean()
                if np.isfinite(table[:, 1]).all()
                else None,
                "barrier_mae_ev": each.mean(),
                "barrier_mae_error_ev": each.std() / max(1, len(each) - 1) ** 0.5,
                "outside_share": table[:, 2].mean(),
                "labelled_barriers_ev": table[:, 3:5].tolist(),
                "barriers_ev": table[:, 5:].tolist(),
            }
        )
    return found


def table(rows: list[Row]) -> Rows:
    header = (
        "model",
        "frames",
        "data",
        "group",
        "systems",
        "energy MAE / meV",
        "force MAE / meV Å⁻¹",
        "barrier MAE / meV",
        "outside",
    )
    return [header] + [
        (
            row["model"],
            row["training_frames"] or "-",
            row["data"],
            row["group"],
            row["systems"],
            *(
                "-" if row[key] is None else f"{1000 * row[key]:.0f}"
                for key in ("energy_mae_ev", "force_mae_ev_per_a")
            ),
            f"{1000 * row['barrier_mae_ev']:.0f} ± {1000 * row['barrier_mae_error_ev']:.0f}",
            f"{row['outside_share']:.0%}",
        )
        for row in rows
    ]


def report(rows: list[Row]) -> "Report":
    from pes_cli.report import Report

    page, latest, curves = (
        Report("Barriers of hydrogen atom transfer"),
        defaultdict[str, dict[str, Row]](dict),
        defaultdict(list),
    )
    page.table(table(rows), header=True)
    for row in sorted(rows, key=lambda row: row["training_frames"] or 0):
        latest[row["model"]][f"{row['data']}, {row['group']}"] = row
        if row["training_frames"] and row["data"] == rows[0]["data"]:
            curves[f"{row['model']}, {row['group']}"].append(
                (row["training_frames"], 1000 * row["barrier_mae_ev"])
            )
    page.section("Barriers", "Left and right heights of rigid scans, which are not saddle points.")
    with page.plots(len(latest), "Each model at its largest training size.") as axes:
        for axis, (name, groups) in zip(axes, latest.items()):
            for label, row in groups.items():
                axis.plot(
                    np.ravel(row["labelled_barriers_ev"]),
                    np.ravel(row["barriers_ev"]),
                    ".",
                    label=label,
                )
            axis.axline((2, 2), slope=1, color="grey", linewidth=0.7)
            axis.set(title=name, xlabel="labelled barrier / eV", ylabel="predicted / eV")
        axes[0].legend(fontsize=7)
    if curves:
        page.section("Learning curves")
        with page.plots(1, "Barrier error against training frames.") as (axis,):
            for label, points in curves.items():
                axis.plot(*zip(*points), "o-", label=label)
            axis.set(xlabel="training frames", ylabel="barrier MAE / meV", ylim=(0, None))
            axis.legend()
    return page
