"""What a fitted surface's own uncertainty does to a splitting."""

from collections.abc import Sequence

import numpy as np

from pes_core import Progress, Surface
from pes_core.progress import silent
from pes_core.uncertainty import Covariance
from pes_data import PesError
from pes_instanton.correction import first_order_correction
from pes_instanton.ladder import Ladder
from pes_instanton.results import Gap, Splitting
from pes_instanton.routes import Wells
from pes_instanton.sensitivity import splitting_sensitivity
from pes_instanton.wells import Well


def fit_error(surface: Surface, found: Splitting, covariance: Covariance, gap: Gap) -> float:
    """Return the standard deviation of the logarithm of a gap, at leading order."""
    return covariance.variance(splitting_sensitivity(surface, found, gap=gap)) ** 0.5


def correction_scatter(
    variants: Sequence[Surface], found: Splitting, progress: Progress = silent
) -> float:
    """Return the error in ln(1 + c) of the main path, from surfaces that scatter as the fit may.

    Where a variant has no such path, nothing is known of c but its usual size.
    """
    main = found.rearrangements[found.main_paths[0]]
    if main.correction is None or found.difference_step is None or not variants:
        return 0.0
    misses = []
    for done, variant in enumerate(variants):
        progress("The error of the correction", done, len(variants))
        try:
            wells = Wells(variant, [Well.near(variant, well.positions) for well in found.wells])
            space = wells.space(main.route)
            kink = Ladder(space, silent, main.finest.spline).following(main.finest)
            other = first_order_correction(space, kink, found.difference_step, silent)
            misses.append(other.value - main.correction.value)
        except PesError:
            misses.append(1 / main.action)
    return float(np.sqrt(np.mean(np.square(misses)))) / (1 + main.correction.value)
