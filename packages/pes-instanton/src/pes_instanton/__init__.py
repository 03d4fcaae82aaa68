"""Ring-polymer instantons."""

from pes_instanton.kink import Kink, kink_from_path
from pes_instanton.sensitivity import splitting_sensitivity
from pes_instanton.splitting import Rearrangement, Splitting, tunnelling_splitting
from pes_instanton.thermal import InstantonRate, crossover_temperature, instanton_rates
from pes_instanton.wells import NoBarrierError, NoEquivalentWellError

__all__ = [
    "InstantonRate",
    "Kink",
    "NoBarrierError",
    "NoEquivalentWellError",
    "Rearrangement",
    "Splitting",
    "crossover_temperature",
    "instanton_rates",
    "kink_from_path",
    "splitting_sensitivity",
    "tunnelling_splitting",
]
