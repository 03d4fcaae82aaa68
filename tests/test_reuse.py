"""A stored label is returned only for the surface that computed it, and is otherwise never lost."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from pes_core import load
from pes_data import Dataset, InputError, Molecule, read
from pes_data.units import ATOMIC_TIME
from pes_delta import DeltaModel
from pes_dmc import diffuse
from pes_pip import fit_pip
from pes_sample import LabelStore, Wanted, label, refine

CASES = Path(__file__).parent / "cases"
EARLIER = Path(__file__).parent / "stored" / "own-surfaces-v1"
LENGTHS = np.array([0.8, 0.9, 1.1, 1.3])
BONDS = Dataset.from_arrays(Molecule([1, 1]), [[[0, 0, 0], [0, 0, r]] for r in LENGTHS])
SQUARES = (LENGTHS - 1) ** 2


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The user's job, modules and store, as the first release left them."""
    here = shutil.copytree(EARLIER, tmp_path / "work", ignore=shutil.ignore_patterns("__py*"))
    for path in here.iterdir():
        age = 100 if path.name == "labels.jsonl" else 200
        os.utime(path, (time.time() - age,) * 2)
    monkeypatch.chdir(here)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield here
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


def labelled(name, data=BONDS, store="labels.jsonl"):
    return label(load(name), data, store=LabelStore(store))


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def runs():
    return len(Path("runs").read_text().split()) if Path("runs").exists() else 0


def test_each_frame_has_its_own_roles(shell, tmp_path):
    for name in ("two", "second"):
        options = ("-o", f"{name}.h5", "--store", "labels", "--threads", 1)
        done = shell.json("pes", "label", "pes2008", CASES / f"{name}.extxyz", *options)
    assert done["computed"] == 0
    energies = [*read(tmp_path / "two.h5").energies, *read(tmp_path / "second.h5").energies]
    assert energies == pytest.approx([3e-5] * 3, abs=1e-5)


def test_a_label_under_other_roles_is_not_returned(folder):
    two, potential = read(CASES / "two.extxyz"), load("pes2008")
    done = labelled("pes2008", two)  # The store has both under the first frame's roles.
    assert done.computed == 1 and done.data.energies == pytest.approx([3e-5] * 2, abs=1e-5)
    fixed = label(potential, two, store=LabelStore("labels.jsonl"), reference=two.positions[0])
    assert fixed.computed == 0 and fixed.data.energies[1] == pytest.approx(5.99, abs=0.01)


def test_the_roles_of_a_fit_and_of_a_costly_sum():
    rng = np.random.default_rng(0)
    chain = np.array([[0, 0, 0], [0, 0, 0.8], [0, 1.3, 1.5]]) + rng.normal(0, 0.02, (40, 3, 3))
    data = label(load("morse"), Dataset.from_arrays(Molecule([1] * 3, charge=1), chain)).data
    fit = fit_pip(data, order=2, symmetry="none", weights="none").model
    both = Dataset.from_arrays(data.molecule, [chain[0], chain[0][::-1]])
    for model in (fit, DeltaModel.of(load("xtb"), fit, label(fit, data).data)):
        store = LabelStore()
        first, other = label(model, both, store=store, reference=chain[0]).data.energies
        assert abs(first - other) > 0.01
        assert label(model, both, store=store).data.energies == pytest.approx([first] * 2, abs=1e-6)


@pytest.mark.parametrize("store", ["labels.jsonl", "new.jsonl"])
@pytest.mark.parametrize("name", ["python:own_spring:Cheap", "python:own_spring:Costly"])
def test_an_edited_import_gives_new_labels(name, store, folder):
    assert labelled(name, store=store).computed == (4 if store == "new.jsonl" else 0)
    edit("own_constants.py", "5", "7")
    np.testing.assert_allclose(labelled(name, store=store).data.energies, 7 * SQUARES)
    edit("own_constants.py", "7", "5")
    back = labelled(name, store=store)
    assert back.computed == 0 and back.data.energies == pytest.approx(5 * SQUARES)


def test_imports_count_at_any_depth_but_other_files_do_not(folder):
    Path("own_package").mkdir()
    Path("own_package/__init__.py").write_text("")
    Path("own_package/outer.py").write_text("def k():\n    from . import inner\n    return inner.K")
    Path("own_package/inner.py").write_text("K = 2")
    edit("own_spring.py", "import own_constants", "from own_package.outer import k")
    edit("own_spring.py", "own_constants.K", "k()")
    assert labelled("python:own_spring:Costly").data.energies == pytest.approx(2 * SQUARES)
    edit("own_constants.py", "5", "7")
    assert labelled("python:own_spring:Costly").computed == 0
    edit("own_package/inner.py", "2", "3")
    assert labelled("python:own_spring:Costly").data.energies == pytest.approx(3 * SQUARES)


def test_a_cheap_surface_that_reads_an_edited_file(folder):
    edit("own_spring.py", "own_constants.K", "float(open('k.txt').read())")
    for k, data, computed in ((2, BONDS[:2], 2), (3, BONDS[2:], 2), (3, BONDS, 2), (2, BONDS, 2)):
        Path("k.txt").write_text(str(k))
        done = labelled("python:own_spring:Cheap", data)
        assert done.computed == computed
        np.testing.assert_allclose(done.data.energies, k * (data.positions[:, 1, 2] - 1) ** 2)


@pytest.mark.parametrize("store", ["labels.jsonl", "new.jsonl"])
def test_a_job_is_known_by_its_program_but_not_its_place(store, folder, monkeypatch):
    labelled("program:job.toml", BONDS[:3], store)
    monkeypatch.chdir(folder.rename(folder.with_name("moved")))
    edit("job.toml", "0.01", "5")
    assert labelled("program:job.toml", BONDS[:3], store).computed == 0
    assert runs() == (3 if store == "new.jsonl" else 0)
    shutil.copy2("spring.sh", "other.sh")
    edit("other.sh", "5 *", "6 *")
    edit("job.toml", "spring.sh", "other.sh")
    assert labelled("program:job.toml", store=store).data.energies == pytest.approx(6 * SQUARES)
    edit("other.sh", "6 *", "8 *")
    assert labelled("program:job.toml", store=store).data.energies == pytest.approx(8 * SQUARES)


def test_a_job_edited_before_the_upgrade(folder):
    edit("spring.sh", "5 *", "6 *")
    for data in (BONDS[:1], BONDS):
        done = labelled("program:job.toml", data)
        assert done.data.energies == pytest.approx(6 * SQUARES[: len(data)])


def test_a_time_out_is_tried_once_in_each_run(folder):
    Path("slow").touch()
    job, store = load("program:job.toml"), LabelStore("labels.jsonl")
    for computed in (1, 0):
        done = label(job, BONDS, store=store)
        assert (done.computed, runs()) == (computed, 1) and "max_minutes" in done.failures[3]
    Path("slow").unlink()
    assert labelled("program:job.toml").data.energies == pytest.approx(5 * SQUARES)


@pytest.mark.parametrize(
    ("ending", "again"),
    [("kill -9 $$", 1), ("echo No space left on device; exit 1", 1), ("echo No SCF; exit 1", 0)],
)
def test_which_failures_of_a_program_may_pass(ending, again, folder):
    edit("spring.sh", "sleep 60", ending)
    Path("slow").touch()
    assert list(labelled("program:job.toml", store="new").failures) == [3]
    assert labelled("program:job.toml", store="new").computed == again


def test_failures_stand_in_the_rounds_that_later_ones_rest_on(folder):
    edit("spring.sh", "sleep 60", "kill -9 $$")
    later = Dataset.from_arrays(BONDS.molecule, 1.05 * BONDS.positions)

    def lengths():
        job, store = load("program:job.toml"), LabelStore("new")
        refined = refine(
            Wanted(BONDS, "start"),
            label=lambda wanted: label(job, wanted, store=store).data,
            fit=lambda data: data,
            observe=lambda data, number: "done" if number else Wanted(later, "more"),
            folder="rounds",
        )
        assert set(refined.data.columns) == {"round", "reason"}
        return [one.labelled for one in refined.rounds]

    Path("slow").touch()
    assert lengths() == [3, 3]
    Path("slow").unlink()
    assert lengths() == [3, 4]


DAMAGE = [
    {"energy": None},
    {"energy": "1.5"},
    {"energy": float("nan")},
    {"energy": [1.0]},
    {"forces": [[0.0, 0.0, 0.0]]},
    {"forces": [[0.0, 0.0, float("inf")], [0.0, 0.0, 0.0]]},
    {"dipole": [1, "x", 3]},
    {"key": ["a"]},
    {"variant": 3},
    {"failure": 7},
]


@pytest.mark.parametrize("change", [*DAMAGE, "energy", "forces", "positions"], ids=str)
def test_a_damaged_line_costs_its_own_label(change, tmp_path):
    path = tmp_path / "labels"
    whole = labelled("morse", store=path).data
    header, first, *rest = path.read_text().split("\n")
    line = json.loads(first)
    line = (
        line | change if isinstance(change, dict) else {k: line[k] for k in line.keys() - {change}}
    )
    path.write_text("\n".join([header, json.dumps(line), "[1]", "null", *rest]))
    done = labelled("morse", store=path)
    assert done.computed == 1 and done.data.digest() == whole.digest()


def test_a_full_disk_loses_no_stored_label(tmp_path):
    code = (
        "import resource, sys; from pes_core import load; from pes_data import *;"
        "from pes_sample import LabelStore, label\n"
        f"data = Dataset.from_arrays(Molecule([1, 1]), {BONDS.positions.tolist()})\n"
        "for size in (10, 1000):\n"
        "    resource.setrlimit(resource.RLIMIT_FSIZE, (size, 1000))\n"
        "    try: label(load('morse'), data, store=LabelStore('labels'))\n"
        "    except PesError as error: print(error)"
    )
    ran = subprocess.run(
        [sys.executable, "-Bc", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.stdout.count("Cannot add to labels: File too large") == 2, ran.stderr
    done = labelled("morse", store=tmp_path / "labels")
    assert done.computed == 2 and done.data.digest() == label(load("morse"), BONDS).data.digest()


def test_a_checkpoint_of_another_isomer_is_refused(folder, monkeypatch):
    hnc, hcn = (read(CASES / f"{name}.xyz")[0] for name in ("hnc", "hcn"))
    surface = load("xtb").surface(hnc.molecule)
    settings = {"walkers": 20, "steps": 120, "dt": 10 * ATOMIC_TIME, "checkpoint": "run.h5"}
    monkeypatch.setattr("pes_dmc.walk.CHECKPOINT_SECONDS", 0)

    def interrupt(task, done, total):
        if task == "Diffusing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        diffuse(surface, hnc.positions, **settings, progress=interrupt)
    with pytest.raises(InputError, match="another starting well"):
        diffuse(surface, hcn.positions, **settings)
