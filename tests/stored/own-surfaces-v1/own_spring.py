import own_constants

from pes_core import Surface


class Cheap(Surface):
    has_forces = False

    def _energy(self, batch):
        return own_constants.K * (batch[:, 1, 2] - 1) ** 2


class Costly(Cheap):
    is_costly = True
