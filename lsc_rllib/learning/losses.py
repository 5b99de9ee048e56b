"""The two DQN losses: Eq. 3 for actions and Eq. 2 for weights."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss, pad

from lsc_rllib.learning.exploration import greedy
from lsc_rllib.learning.replay import Transitions
from lsc_rllib.networks.team_network import Output

Network = Callable[..., Output]  # Called as `TeamNetwork` is.


def td_targets(batch: Transitions, next_q_online: Tensor, next_q_target: Tensor) -> Tensor:
    """y = R + γ^n Q_target(o', argmax Q_online(o')), or R alone where the return has ended."""
    next_values = pad(_pick(next_q_target, greedy(next_q_online)), (0, 1))  # Successor -1 gets 0.
    returns, discounts, successors = (
        torch.as_tensor(array, device=next_values.device)
        for array in (batch.returns, batch.discounts, batch.successors)
    )
    return returns + discounts * next_values[successors]


def td_losses(
    online: Network,
    target: Network,
    batch: Transitions,
    double_q: bool,
    rng: np.random.Generator | None = None,
) -> dict[str, Tensor]:
    """The mean of (Q(o, choice) - y)² over living agents, for each network there is.

    `rng` draws anew which messages a channel loses, so one step teaches many outcomes.
    """
    with torch.no_grad():
        judge = chooser = target(batch.next_agents, batch.next_heads, rng=rng)
        if double_q:
            chooser = online(batch.next_agents, batch.next_heads, like=judge)
    now = online(batch.agents, batch.heads, rng=rng)
    return {
        name: mse_loss(_pick(q, choices), td_targets(batch, next_q_online, next_q_target))
        for name, choices, q, next_q_online, next_q_target in (
            ("action_loss", batch.actions, now.action_q, chooser.action_q, judge.action_q),
            ("weight_loss", batch.weights, now.weight_q, chooser.weight_q, judge.weight_q),
        )
        if q is not None and next_q_online is not None and next_q_target is not None
    }


def _pick(q: Tensor, choices: np.ndarray) -> Tensor:
    index = torch.as_tensor(choices, dtype=torch.int64, device=q.device)
    return q.gather(1, index[:, None])[:, 0]
