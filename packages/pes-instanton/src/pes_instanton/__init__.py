"""Ring-polymer instantons."""

from pes_instanton.copies import Copies, follow_copies, low_level_miss
from pes_instanton.cost import gradients_for_instanton_rates, gradients_for_splitting
from pes_instanton.fit_errors import fit_error
from pes_instanton.kink import Kink
from pes_instanton.left_out import LeftOut
from pes_instanton.observable import SplittingObservable, StudiedSplitting
from pes_instanton.results import Gap, Rearrangement, Splitting
from pes_instanton.scouting import soft_motions
from pes_instanton.sensitivity import splitting_sensitivity
from pes_instanton.splitting import tunnelling_splitting
from pes_instanton.thermal import (
    InstantonRate,
    crossover_temperature,
    instanton_outcomes,
    instanton_rates,
)
from pes_instanton.wells import NoBarrierError, NoEquivalentWellError

__all__ = [
    "Copies",
    "Gap",
    "InstantonRate",
    "Kink",
    "LeftOut",
    "NoBarrierError",
    "NoEquivalentWellError",
    "Rearrangement",
    "Splitting",
    "SplittingObservable",
    "StudiedSplitting",
    "crossover_temperature",
    "fit_error",
    "follow_copies",
    "gradients_for_instanton_rates",
    "gradients_for_splitting",
    "instanton_outcomes",
    "instanton_rates",
    "low_level_miss",
    "soft_motions",
    "splitting_sensitivity",
    "tunnelling_splitting",
]
