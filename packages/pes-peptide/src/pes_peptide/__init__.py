"""Peptides, proteins, and hydrogen atom transfer in them."""

from pes_peptide.barriers import TrueBarrier, scan_barriers, true_barrier, whole_paths
from pes_peptide.conformers import find_conformers
from pes_peptide.cutting import cut_systems
from pes_peptide.generation import Sampling, draw_systems, peptides_for, samples_for, samples_of
from pes_peptide.observable import Agreement, SteeringObservable
from pes_peptide.peptides import movable_hydrogens, smiles_of, structure_of
from pes_peptide.proteins import Protein, read_protein
from pes_peptide.relaxation import with_relaxed_systems
from pes_peptide.scoring import Score, score_paths
from pes_peptide.steering import Steered, steer_system, success_rate
from pes_peptide.systems import Transfer, starting_frames
from pes_peptide.umbrella import Profile, corrected_profile, free_energy_profile

__all__ = [
    "Agreement",
    "Profile",
    "Protein",
    "Sampling",
    "Score",
    "Steered",
    "SteeringObservable",
    "Transfer",
    "TrueBarrier",
    "corrected_profile",
    "cut_systems",
    "draw_systems",
    "find_conformers",
    "free_energy_profile",
    "movable_hydrogens",
    "peptides_for",
    "read_protein",
    "samples_for",
    "samples_of",
    "scan_barriers",
    "score_paths",
    "smiles_of",
    "starting_frames",
    "steer_system",
    "structure_of",
    "success_rate",
    "true_barrier",
    "whole_paths",
    "with_relaxed_systems",
]
