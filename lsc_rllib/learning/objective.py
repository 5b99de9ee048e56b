"""From experience to named losses."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from math import ceil
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.hyperparameters import Hyperparameters
from lsc_rllib.learning.replay import Transitions
from lsc_rllib.learning.steps import Steps
from lsc_rllib.networks.mixers import team_sums
from lsc_rllib.networks.sparse import index
from lsc_rllib.networks.team_network import Inputs, TeamNetwork, Values


class Model(Protocol):
    """What holds a network and runs it."""

    network: TeamNetwork

    def values(self, inputs: Inputs) -> Values: ...


class TD(NamedTuple):
    """What a temporal-difference loss is made from, for the N living agents of a batch."""

    values: Tensor  # [N, choices] Q(o, ·), as in `Values`.
    choices: np.ndarray  # [N]
    chosen: Tensor  # [N] Q(o, choice), or with a mixer each team's value for each agent in it.
    targets: Tensor  # y for `chosen`, with no gradient.


Losses = Mapping[str, Callable[[TD], Tensor]]  # `action_loss` and `weight_loss`.


class Objective(ABC):
    """It keeps experience, and says how much learning that has paid for."""

    lags = True  # Whether it may learn from one round while the next is sampled.
    learners = 1  # Those that share each batch, so that the run makes as many updates as one would.
    steps = 0  # The run's, over all learners.
    lost = 0  # Steps that it held before a restore, until they are sampled again.

    def __init__(
        self, hyper: Hyperparameters, losses: Losses, share: float, lookback: int = 0
    ) -> None:
        """`share` is its part of `replay_bytes`, and `lookback` its network's."""
        self.hyper, self._losses, self._lookback = hyper, losses, lookback

    @abstractmethod
    def take(self, frames: Frames, env_steps: int) -> None:
        """With no `env_steps`, they stand in for lost ones and pay for nothing."""

    @abstractmethod
    def batches(self, online: Model, rng: np.random.Generator) -> Iterator[Any]:
        """Those that are due. Each has its steps as `now`."""

    @abstractmethod
    def losses(
        self, online: Model, target: Model, batch: Any, rng: np.random.Generator
    ) -> dict[str, Tensor]: ...

    @abstractmethod
    def get_state(self, with_experience: bool) -> dict[str, Any]: ...

    @abstractmethod
    def set_state(self, state: Mapping[str, Any]) -> None:
        """For one that is new. The state may be that of another objective."""

    def _own(self, steps: int) -> int:
        """This learner's part."""
        return ceil(steps / self.learners)

    def _reward_scale(self, network: TeamNetwork) -> float:
        return network.rewards.reward_scale(self.hyper.gamma) if network.rewards else 1

    def _value(self, model: Model, values: Values, steps: Steps, actions: np.ndarray) -> Tensor:
        """Of these actions, for each agent or with a mixer for each team. A critic ignores them."""
        network, agents = model.network, steps.agents
        if network.value_head and network.architecture.stochastic:
            return network.value_head(values.hidden, steps.states(network), agents)
        chosen = pick(values.actions, actions)
        if network.value_head:
            return network.value_head(chosen, values.hidden, steps.states(network), agents)
        return team_sums(chosen[:, None], agents)[:, 0] if self.hyper.mixer else chosen

    def _td_losses(
        self,
        model: Model,
        values: Values,
        steps: Steps,
        targets: Tensor,
        for_weights: Tensor | None,
        optimism: float = 0,
        team_spirit: float = 0,
    ) -> dict[str, Tensor]:
        chosen = self._value(model, values, steps, steps.actions)
        if team_spirit:  # At 1, an agent's error is its team's, as with VDN.
            errors, agents = (targets - chosen.detach())[:, None], steps.agents
            others = team_sums(errors, agents)[index(agents.rows, errors)] - errors
            targets = targets + team_spirit * others[:, 0]
        if optimism:  # Hysteretic learning (Matignon et al., 2007): bad news counts for less.
            targets = targets + optimism * (chosen.detach() - targets).relu()
        if self.hyper.mixer:
            size = len(steps.actions) / len(steps.times)
            chosen, targets = chosen / size, targets / size
        tds = {"action_loss": TD(values.actions, steps.actions, chosen, targets)}
        if values.weights is not None and for_weights is not None:
            tds["weight_loss"] = TD(
                values.weights, steps.weights, pick(values.weights, steps.weights), for_weights
            )
        return {name: self._losses[name](td) for name, td in tds.items()}


def pick(values: Tensor, choices: np.ndarray) -> Tensor:
    """[N]. An action of several parts gets the mean of theirs (Tavakoli et al., 2018)."""
    picked = values.gather(-1, index(choices, values).long()[..., None])[..., 0]
    return picked.mean(1) if picked.ndim > 1 else picked


def backed_up(batch: Transitions, next_values: Tensor, scale: float, teams: bool) -> Tensor:
    """y = R + γ^n V(o'), or R alone where the return has ended; for each agent, or each team."""
    returns, discounts, successors = scale * batch.returns, batch.discounts, batch.successors
    if teams:
        sizes, rows = batch.now.agents.sizes, batch.now.agents.rows
        returns = np.bincount(rows, returns).astype(np.float32)
        discounts, successors = discounts[sizes.cumsum() - 1], np.arange(len(sizes))
    following = pad(next_values, (0, 1))[index(successors, next_values)]  # Successor -1 gets 0.
    return index(returns, following) + index(discounts, following) * following
