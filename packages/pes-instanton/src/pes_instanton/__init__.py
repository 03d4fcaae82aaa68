"""Ring-polymer instantons."""

from pes_instanton.kink import Kink, kink_from_path
from pes_instanton.splitting import Rearrangement, Splitting, tunnelling_splitting
from pes_instanton.wells import NoEquivalentWellError

__all__ = [
    "Kink",
    "NoEquivalentWellError",
    "Rearrangement",
    "Splitting",
    "kink_from_path",
    "tunnelling_splitting",
]
