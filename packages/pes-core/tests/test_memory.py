import pytest

from pes_core import memory


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "5000", "job/step/memory.max": "max"}),
        ("0::/", {"memory.max": "5000"}),
        # A container of version 1 sees its own group at the root of the mount.
        ("5:cpu:/\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "5000"}),
    ],
)
def test_a_control_group_or_its_ancestor_sets_a_limit(membership, files, tmp_path):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory._control_group_limits(tmp_path) == (5000,)


def test_a_slurm_job_sets_a_limit(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert memory.memory_limit() == 200 * 2**20
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "300")
    assert memory.usable_memory() < memory.memory_limit() == 300 * 2**20
