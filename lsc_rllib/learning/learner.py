"""A step of learning: the optimiser, its schedule, clipping and the target networks."""

from collections.abc import Callable
from math import isfinite

import torch
from torch import Tensor

from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.hyperparameters import Hyperparameters
from lsc_rllib.learning.mesh import Mesh
from lsc_rllib.learning.optimizer import Adam, clip, hidden_matrices, step
from lsc_rllib.networks.normalizers import Normalizer
from lsc_rllib.networks.team_network import TeamNetwork

_SAMPLE = 256  # Of a round's observations, for their statistics.


def make_optimizer(network: TeamNetwork, lr: float) -> torch.optim.Optimizer:
    """The weight generator has a parameter group of its own."""
    parts = filter(None, [network.trunk, network.head, network.value_head])
    groups = [[each for part in parts for each in part.parameters()]]
    groups += [[*network.generator.parameters()]] if network.generator else []
    return Adam([{"params": group} for group in groups], lr=lr, fused=True)


class Learner:
    def __init__(
        self, online: TeamNetwork, target: TeamNetwork, optimizer: torch.optim.Optimizer
    ) -> None:
        self.mesh: Mesh | None = None  # While it learns with others.
        self._online, self._target, self._optimizer = online, target, optimizer
        # Listed once: walking the modules costs more than a small update's arithmetic.
        self._parameters: list[Tensor] = [*online.parameters()]
        self._targets: list[Tensor] = [*target.parameters()]
        self._matrices = hidden_matrices(online.trunk) + hidden_matrices(online.head)
        self._normalizes = any(isinstance(each, Normalizer) for each in online.modules())
        self._factors = online.architecture.spaces.factors()

    def update(
        self, compute: Callable[[], dict[str, Tensor]], hyper: Hyperparameters, steps: int
    ) -> dict[str, float]:
        """Descend the losses that `compute` gives, at the rate for these `steps` of the run."""
        losses = self._in_training_mode(compute) if self._online.parts else compute()
        stats = {name: loss.item() for name, loss in losses.items()}
        if not all(map(isfinite, stats.values())):
            raise FloatingPointError(f"Training has diverged ({stats}). Try a lower lr.")

        try:
            torch.autograd.backward([*losses.values()])
            if self.mesh:
                self.mesh.average(self._parameters, bool(losses))
            self._descend(hyper, steps)
        finally:
            for parameter in self._parameters:
                parameter.grad = None
        return stats

    def _descend(self, hyper: Hyperparameters, steps: int) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = hyper.lr_at(steps)
            if hyper.grad_clip:  # Apart, or one loss would scale the other's gradient.
                clip(group["params"], hyper.grad_clip)
        step(self._optimizer, self._matrices if hyper.muon else [])
        with torch.no_grad():
            if hyper.objective == "dqn":
                torch._foreach_lerp_(self._targets, self._parameters, hyper.tau)  # Eq. 4

    def observe(self, frames: Frames, hyper: Hyperparameters) -> None:
        """Bring the normalisers up to date."""
        network, acted = self._online, frames.acted.repeat(frames.sizes)
        if not (self._normalizes and acted.any()):
            return
        some = slice(None, None, len(acted) // _SAMPLE | 1)
        if network.observations:
            network.observations.update(frames.views[some] * self._factors)
        if network.rewards:
            network.rewards.update(hyper.clipped(frames.rewards[acted])[:, None])
        if size := network.architecture.state_size:
            network.get_submodule("value_head.overview.normalizer").update(
                frames.context[some, -size:]
            )  # type: ignore[operator]
        self.copy_buffers()

    def is_sound(self) -> bool:
        return all(each.isfinite().all() for each in self._parameters)

    def _in_training_mode[T](self, compute: Callable[[], T]) -> T:
        """A user's dropout and batch norm act as in training here, and nowhere else."""
        self._online.train()
        try:
            return compute()
        finally:
            self._online.eval()
            self.copy_buffers()

    def copy_buffers(self) -> None:
        for ours, target in zip(self._online.buffers(), self._target.buffers(), strict=True):
            target.copy_(ours)
