"""k = A Tⁿ exp(−Ea / RT), for kinetics codes."""

from dataclasses import dataclass

import numpy as np

from pes_core.reaction import Reaction
from pes_data import FloatArray, InputError
from pes_data.units import BOLTZMANN, KCAL_PER_MOL

AVOGADRO = 6.02214076e23


@dataclass(frozen=True)
class Arrhenius:
    """In the units of both formats' defaults for gases here: cm, mol, s and cal/mol."""

    equation: str
    a: float
    n: float
    activation: float  # cal/mol
    worst_miss: float  # relative, over the fitted temperatures

    def chemkin(self) -> str:
        return (
            f"{self.equation.replace(' ', '')}  {self.a:.5E}  {self.n:.5f}  {self.activation:.2f}"
        )

    def cantera(self) -> str:
        """One entry of `reactions`, with its units stated."""
        return (
            f"- equation: {self.equation}\n"
            "  units: {length: cm, quantity: mol, activation-energy: cal/mol}\n"
            f"  rate-constant: {{A: {self.a:.5e}, b: {self.n:.5f}, Ea: {self.activation:.2f}}}"
        )


def fit_arrhenius(reaction: Reaction, temperatures: FloatArray, rates: FloatArray) -> Arrhenius:
    """Fit ln k, for rates in cm³/s for each molecule, or 1/s."""
    if len(np.unique(temperatures)) < 3:
        raise InputError("A modified Arrhenius fit needs three temperatures.")
    logs = np.log(rates * AVOGADRO ** (len(reaction.sides[0].species) - 1))
    columns = np.column_stack(
        [
            np.ones(len(logs)),
            np.log(temperatures),
            -1e-3 * KCAL_PER_MOL / (BOLTZMANN * temperatures),
        ]
    )
    solution = np.linalg.lstsq(columns, logs)[0]
    miss = float(np.abs(np.expm1(columns @ solution - logs)).max())
    return Arrhenius(
        reaction.name.replace("→", "=>"),
        float(np.exp(solution[0])),
        float(solution[1]),
        float(solution[2]),
        miss,
    )
