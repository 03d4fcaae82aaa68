"""SOAP (Vyas and others): Adam in the eigenbasis of each weight matrix's gradients. On these small
networks a step costs little more than Adam's, and far fewer are needed."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _MEMORY, _EVERY, _LARGEST_SIDE = 0.95, 0.99, 25, 512


class Soap(torch.optim.Optimizer):
    def __init__(self, groups: Iterable[Any], lr: float) -> None:
        super().__init__(groups, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    weight.sub_(self._direction(weight.grad, self.state[weight]), alpha=group["lr"])

    def _direction(self, gradient: Tensor, state: dict[str, Any]) -> Tensor:
        if not state:
            state.update(
                step=torch.zeros(()),
                mean=torch.zeros_like(gradient),
                square=torch.zeros_like(gradient),
            )
        count = int(state["step"].add_(1))
        both = torch.stack([gradient, state["mean"].lerp_(gradient, 1 - _MOMENTUM)])
        sides = {"left": gradient, "right": gradient.mT} if gradient.ndim > 1 else {}
        sides = {name: g for name, g in sides.items() if 1 < g.shape[-2] <= _LARGEST_SIDE}
        for name, g in sides.items():
            if count == 1:
                state[name] = g @ g.mT
            state[name].lerp_(g @ g.mT, 1 - _MEMORY)
            if count < 5 or count % _EVERY == 0:
                state[f"{name}_axes"] = (
                    torch.linalg.eigh(state[name].double())[1].to(g.dtype).contiguous()
                )
            both = state["left_axes"].mT @ both if name == "left" else both @ state["right_axes"]
        state["square"].lerp_(both[0].square(), 1 - _MEMORY)
        size = (state["square"] / (1 - _MEMORY**count)).sqrt()
        # Where the axes have just turned, the old sizes can be far too small.
        direction = (both[1] / ((1 - _MOMENTUM**count) * (size + 1e-12))).clamp(-3, 3)
        for name in sides:
            direction = (
                state["left_axes"] @ direction
                if name == "left"
                else direction @ state["right_axes"].mT
            )
        return direction
