"""Quasi-classical trajectories."""

from pes_qct.analysis import WEIGHTINGS, Collisions
from pes_qct.conditions import Conditions
from pes_qct.run import run_trajectories
from pes_qct.storage import merge, read_collisions

__all__ = ["WEIGHTINGS", "Collisions", "Conditions", "merge", "read_collisions", "run_trajectories"]
