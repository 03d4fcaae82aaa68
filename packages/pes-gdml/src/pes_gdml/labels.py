"""The labels that a kernel model is conditioned on, and their noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pes_data import BoolArray, Dataset, FloatArray, IntArray
from pes_gdml.sites import Sites


@dataclass(frozen=True, eq=False)
class Labels:
    """Frames of one molecule; those marked `with_forces` come first."""

    descriptor: str
    positions: FloatArray
    energies: FloatArray
    forces: FloatArray  # of the frames with forces only
    looseness: FloatArray  # (n,), each frame's noise relative to the quietest
    with_energy: bool

    @classmethod
    def of(
        cls,
        descriptor: str,
        data: Dataset,
        with_forces: BoolArray,
        looseness: FloatArray,
        with_energy: bool = True,
    ) -> "Labels":
        order = np.argsort(~with_forces, kind="stable")
        return cls(
            descriptor,
            data.positions[order],
            data.energies[order],
            data.forces[with_forces],
            looseness[order],
            with_energy,
        )

    def of_frames(self, frames: IntArray) -> "Labels":
        """Keep these frames, which must ascend."""
        return replace(
            self,
            positions=self.positions[frames],
            energies=self.energies[frames],
            forces=self.forces[frames[frames < len(self.forces)]],
            looseness=self.looseness[frames],
        )

    @cached_property
    def groups(self) -> list[tuple[Sites, slice]]:
        n = len(self.forces)
        return [
            (Sites.at(self.descriptor, self.positions[frames], slopes, self.with_energy), frames)
            for slopes, frames in ((True, slice(n)), (False, slice(n, None)))
            if len(self.positions[frames]) and (slopes or self.with_energy)
        ]

    @property
    def sites(self) -> list[Sites]:
        return [sites for sites, _ in self.groups]

    @cached_property
    def values(self) -> FloatArray:
        """The rows, with energies about their mean."""
        energies = self.energies - self.energies.mean()
        return np.concatenate(
            [
                s.rows(energies[frames], self.forces if s.n_slopes else self.positions[frames])
                for s, frames in self.groups
            ]
        )

    @cached_property
    def is_energy(self) -> FloatArray:
        return np.concatenate([sites.spread(1.0, 0.0) for sites in self.sites])

    def variances(self, noise: "Noise") -> FloatArray:
        scale = np.concatenate([np.repeat(self.looseness[f], s.rows_each) for s, f in self.groups])
        return (scale * np.where(self.is_energy, noise.energy, noise.force)) ** 2


@dataclass(frozen=True)
class Noise:
    energy: float  # eV
    force: float  # eV/Å
