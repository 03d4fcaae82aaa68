"""Where torch computes."""

import torch

from pes_core.threads import openmp_threads, requested_device
from pes_data import InputError


def chosen_device(name: str | None = None) -> torch.device:
    """`auto` is a GPU if there is one."""
    torch.set_num_threads(openmp_threads())
    name = name or requested_device()
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name != "cpu" and torch.cuda.device_count() <= int(name.partition(":")[2] or 0):
        raise InputError(f"This machine has no device {name}.")
    return torch.device(name)
