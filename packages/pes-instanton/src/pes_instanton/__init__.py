"""Ring-polymer instantons."""

from pes_instanton.kink import Kink
from pes_instanton.results import Gap, Rearrangement, Splitting
from pes_instanton.search import LeftOut
from pes_instanton.sensitivity import splitting_sensitivity
from pes_instanton.splitting import tunnelling_splitting
from pes_instanton.thermal import InstantonRate, crossover_temperature, instanton_rates
from pes_instanton.wells import NoBarrierError, NoEquivalentWellError

__all__ = [
    "Gap",
    "InstantonRate",
    "Kink",
    "LeftOut",
    "NoBarrierError",
    "NoEquivalentWellError",
    "Rearrangement",
    "Splitting",
    "crossover_temperature",
    "instanton_rates",
    "splitting_sensitivity",
    "tunnelling_splitting",
]
