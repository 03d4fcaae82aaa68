"""Making and labelling geometries, and the refinement loop."""

from pes_sample.labelling import Labelled, label
from pes_sample.parallel import in_parallel
from pes_sample.refinement import Refined, Round, Wanted, refine
from pes_sample.sampling import sample_dynamics, sample_normal_modes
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
    "refine",
    "sample_dynamics",
    "sample_normal_modes",
]
