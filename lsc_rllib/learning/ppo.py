"""PPO (Schulman et al., 2017) for the actions. The election weights are learned as in Q(λ)."""

import numpy as np
import torch
from torch import Tensor

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.learning.objective import Model
from lsc_rllib.learning.qlambda import Minibatch, QLambda
from lsc_rllib.learning.replay import Transitions
from lsc_rllib.networks.sparse import index


class PPO(QLambda):
    """`action_loss` trains the critic, on λ-returns, and `policy_loss` the policy."""

    lags = False

    def losses(
        self, online: Model, target: Model, batch: Minibatch, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        steps, targets, by_agent = batch
        values = online.values(steps.inputs(online.network, rng))
        log_chances, entropies = _chances(online, values.actions, steps.actions)
        ratios = (log_chances - by_agent["log_chances"]).exp()
        near = ratios.clamp(1 - self.hyper.clip_param, 1 + self.hyper.clip_param)
        gains = torch.minimum(ratios * by_agent["advantages"], near * by_agent["advantages"])
        losses = self._td_losses(online, values, steps, targets, by_agent.get("weights"))
        gains = gains + self.hyper.entropy_coeff * entropies
        if (spaces := online.network.architecture.spaces).continuous:
            gains = gains - _excess(values.actions[:, 0], spaces)
        return losses | {"policy_loss": -gains.mean()}

    def _prepare(self, online: Model, batch: Transitions, rng: np.random.Generator) -> Minibatch:
        steps, targets, by_agent = super()._prepare(online, batch, rng)
        values = self._values(online, steps, rng)
        advantages = targets - self._value(online, values, steps, steps.actions)
        if self.hyper.mixer:
            advantages = advantages[index(steps.agents.rows, advantages)]
        spread, mean = torch.std_mean(advantages, correction=0)
        by_agent["advantages"] = (advantages - mean) / (spread + 1e-8)
        by_agent["log_chances"] = _chances(online, values.actions, steps.actions)[0]
        return Minibatch(steps, targets, by_agent)


def _chances(model: Model, values: Tensor, actions: np.ndarray) -> tuple[Tensor, Tensor]:
    """[N] each action's log chance and each agent's entropy, up to constants."""
    taken = index(actions, values)
    if model.network.architecture.spaces.continuous:
        means, entropies = values.unbind(1)  # The log deviations.
        log_chances = -(((taken - means) / entropies.exp()) ** 2) / 2 - entropies
    else:
        every = values.log_softmax(-1)
        log_chances = every.gather(-1, taken.long()[..., None])
        entropies = -every.exp() * every.nan_to_num(neginf=0)
    return log_chances.flatten(1).sum(1), entropies.flatten(1).sum(1)


def _excess(means: Tensor, spaces: Spaces) -> Tensor:
    """[N] a penalty, since a mean far past its bound gets no other gradient and would stay."""
    each = [role.spaces.controls for role in spaces.roles] or [spaces.controls]
    low, high = index(np.array([pair for own in each if own for pair in own.limits], "f4"), means).T
    return (means - means.detach().clamp(low, high)).square().sum(1)
