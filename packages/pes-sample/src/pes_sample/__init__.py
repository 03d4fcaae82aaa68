"""Making and labelling geometries, and the refinement loop."""

from pes_sample.cluster import workers_for
from pes_sample.labelling import Labelled, label
from pes_sample.parallel import in_parallel
from pes_sample.pools import modes_along, sample_around_path
from pes_sample.refinement import Refined, Round, Wanted, refine
from pes_sample.sampling import sample_dynamics, sample_normal_modes
from pes_sample.selection import select_by_disagreement, select_by_variance, select_farthest
from pes_sample.store import LabelStore
from pes_sample.workers import local_workers

__all__ = [
    "LabelStore",
    "Labelled",
    "Refined",
    "Round",
    "Wanted",
    "in_parallel",
    "label",
    "local_workers",
    "modes_along",
    "refine",
    "sample_around_path",
    "sample_dynamics",
    "sample_normal_modes",
    "select_by_disagreement",
    "select_by_variance",
    "select_farthest",
    "workers_for",
]
