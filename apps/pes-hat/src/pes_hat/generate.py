"""pes-hat generate, cut and relabel: folders of labelled systems."""

import hashlib
from collections.abc import Mapping
from concurrent.futures import Executor, as_completed
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pes_cli.console import note, progress_bars, show
from pes_cli.options import Json, Scheduler, Seed, Threads, use_threads

if TYPE_CHECKING:
    from pes_core import Progress
    from pes_data import Dataset
    from pes_peptide import Sampling

Folder = Annotated[Path, Option("--output", "-o", help="The folder to write.")]
MaxAtoms = Annotated[int, Option(min=4, max=1000, help="Of a system.")]
Neutral = Annotated[bool, Option("--neutral", help="Not Lys⁺, Arg⁺, Asp⁻ and Glu⁻.")]
SOLVATED_XTB = "xtb,solvent=octanol,accuracy=0.1"  # ε = 9.9
_ROUGH_XTB = "xtb,solvent=octanol,accuracy=30"  # a third faster, and enough to find geometries


@dataclass(frozen=True)
class LabelOptions:
    level: Annotated[
        str, Option(metavar="SURFACE", help="Such as pyscf:bmk/def2-tzvpd,epsilon=10.")
    ] = SOLVATED_XTB
    scheduler: Scheduler = None
    threads: Threads = None
    as_json: Json = False


def generate(
    output: Folder,
    *,
    systems: Annotated[
        int, Option(min=1, max=2_000_000, help="For training, two frames each.")
    ] = 1000,
    test_systems: Annotated[
        int | None, Option(min=0, max=100_000, help="With whole paths.  [default: 1 in 40]")
    ] = None,
    molecule: Annotated[
        list[str] | None,
        Option(
            help="SMILES, ACE-ALA-GLY-NME or seq:AG. Repeatable.  [default: amino acids and "
            "dipeptides]"
        ),
    ] = None,
    molecules_from: Annotated[
        Path | None, Option(metavar="FILE", help="The same, one on each line.")
    ] = None,
    max_atoms: MaxAtoms = 130,
    max_test_atoms: Annotated[
        int | None, Option(min=4, max=1000, help="[default: --max-atoms]")
    ] = None,
    conformers: Annotated[int, Option(min=1, max=100, help="Of each molecule.")] = 2,
    temperature: Annotated[
        float, Option(min=1, max=20_000, help="In the formula of normal-mode sampling.")
    ] = 5000.0,
    crest: Annotated[bool, Option("--crest", help="Search conformers with CREST.")] = False,
    neutral: Neutral = False,
    seed: Seed = 0,
    labels: LabelOptions,
) -> None:
    """Build molecules, draw radical systems and label them. The same command again resumes."""
    from pes_core import Identity, load
    from pes_data import Dataset
    from pes_peptide import Sampling, draw_systems, peptides_for, samples_for, with_relaxed_systems
    from pes_sample import workers_for
    from pes_sample.study.folder import open_study

    use_threads(labels.threads)
    lines = (
        molecules_from.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        if molecules_from
        else []
    )
    given = [*(molecule or ()), *(line for line in lines if not line.lstrip().startswith("#"))]
    names = list(dict.fromkeys(filter(None, map(str.strip, given))))
    if not (molecule or molecules_from):
        names = peptides_for(systems, seed)
    sampling = Sampling(
        conformers,
        samples_for(systems, len(names), conformers),
        temperature,
        not neutral,
        crest,
    )
    facts = {
        "study": "hat",
        "level": load(labels.level).level,
        "seed": seed,
        "sampling": {**asdict(sampling), "samples": None},
    }
    with (
        workers_for(labels.scheduler) as workers,
        open_study(output, Identity(facts)),
        progress_bars() as progress,
    ):
        samples, skipped = _samples(names, sampling, seed, output / "molecules", workers, progress)
        rigid = draw_systems(samples, "train", systems, max_atoms, seed, progress)
        cheap = load(_ROUGH_XTB)
        drawn = [
            with_relaxed_systems(rigid, cheap, not neutral, output / "relaxed", workers, progress)
        ]
        if test_systems is None:
            test_systems = -(-systems // 40)
        if test_systems:
            largest = max_test_atoms or max_atoms
            drawn.append(draw_systems(samples, "test", test_systems, largest, seed, progress))
        result = _labelled(Dataset.concatenate(drawn), output, labels, workers, progress)
    _show(result | {"molecules": len(names) - len(skipped), "skipped": skipped}, labels)


def _samples(
    names: list[str],
    sampling: "Sampling",
    seed: int,
    folder: Path,
    workers: Executor,
    progress: "Progress",
) -> "tuple[Dataset, dict[str, str]]":
    from pes_core import TransientError, load
    from pes_data import Dataset, InputError, PesError, read, write
    from pes_peptide import samples_of

    digests = {name: hashlib.sha256(name.encode()).hexdigest()[:16] for name in names}
    paths = {name: folder / f"{digests[name]}-{sampling.samples}.h5" for name in names}
    level = load(SOLVATED_XTB)
    skipped = {}

    def earlier(name: str, size: int) -> bool:
        """Take over the file of a release that did not name its samples, if it has so many."""
        old = folder / f"{digests[name]}.h5"
        if fits := old.exists() and len(read(old)) == size:
            old.rename(paths[name])
        return fits

    tasks = {
        workers.submit(samples_of, name, level, sampling, [seed, int(digests[name], 16)]): name
        for name in names
        if not (paths[name].exists() or earlier(name, sampling.conformers * sampling.samples))
    }
    for done, task in enumerate(as_completed(tasks), 1):
        name = tasks[task]
        try:
            samples = task.result()
        except TransientError:
            raise  # Going on without the molecule would change every system.
        except PesError as error:
            skipped[name] = str(error)
            note(f"Skipping {name}: {error}")
        else:
            if not earlier(name, len(samples)):
                write(paths[name], samples)
        progress("Finding conformers", done, len(tasks))
    if len(skipped) == len(names):
        raise InputError("No molecule is left to make systems of.")
    return Dataset.concatenate(
        [read(paths[name]) for name in names if name not in skipped]
    ), skipped


def cut(
    file: Annotated[Path, Argument(metavar="PROTEIN", help="A PDB or GRO file.")],
    output: Folder,
    *,
    systems: Annotated[
        int, Option(min=1, max=100_000, help="Pairs of a parent and its child.")
    ] = 50,
    max_atoms: MaxAtoms = 130,
    neutral: Neutral = False,
    seed: Seed = 0,
    labels: LabelOptions,
) -> None:
    """Cut capped donor-acceptor fragments from a protein, and label their paths."""
    from pes_peptide import cut_systems, read_protein

    protein = read_protein(file, not neutral)
    for reason in protein.skipped:
        note(f"Skipping {reason}")
    facts = {
        "protein": hashlib.sha256(file.read_bytes()).hexdigest(),
        "seed": seed,
        "neutral": neutral,
    }
    _label_anew(cut_systems(protein, systems, max_atoms, seed), output, facts, labels)


def relabel(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Of pes-hat generate or cut.")],
    output: Folder,
    *,
    labels: LabelOptions,
) -> None:
    """Label the same systems, in the same splits, at another level."""
    from pes_data import Dataset, InputError, read

    files = [path for path in (folder / "train.h5", folder / "test.h5") if path.exists()]
    if not files:
        raise InputError(f"{folder} holds neither train.h5 nor test.h5.")
    data = Dataset.concatenate([read(path, labels=False) for path in files])
    _label_anew(data, output, {"geometries": data.digest()}, labels)


def _label_anew(
    data: "Dataset", output: Path, facts: Mapping[str, Any], labels: LabelOptions
) -> None:
    from pes_core import Identity, load
    from pes_sample import workers_for
    from pes_sample.study.folder import open_study

    use_threads(labels.threads)
    identity = Identity({"study": "hat", "level": load(labels.level).level, **facts})
    with (
        workers_for(labels.scheduler) as workers,
        open_study(output, identity),
        progress_bars() as progress,
    ):
        result = _labelled(data, output, labels, workers, progress)
    _show(result, labels)


def _labelled(
    data: "Dataset", folder: Path, labels: LabelOptions, workers: Executor, progress: "Progress"
) -> dict[str, Any]:
    from pes_core import load
    from pes_data import write
    from pes_sample import LabelStore, label
    from pes_sample.study.sources import LABELS

    done = label(
        load(labels.level),
        data,
        store=LabelStore(folder / LABELS),
        executor=workers,
        progress=progress,
    )
    counts = {}
    for split in ("train", "test"):
        if len(part := done.data[done.data.columns["split"] == split]):
            write(folder / f"{split}.h5", part)
        else:
            # It would pass for this run's. Its labels stay in the store.
            (folder / f"{split}.h5").unlink(missing_ok=True)
        counts[split] = len(set(part.columns["system"]))
    sizes = [molecule.n_atoms for molecule in done.data.molecules]
    return {
        "systems": counts["train"] or counts["test"],
        "test_systems": counts["test"],
        "frames": len(done.data),
        "failed_frames": len(done.failures),
        "atoms": [min(sizes), max(sizes)],
        "level": done.data.level,
    }


def _show(result: dict[str, Any], labels: LabelOptions) -> None:
    show(
        result,
        labels.as_json,
        [(key.replace("_", " "), value) for key, value in result.items() if key != "skipped"],
    )
