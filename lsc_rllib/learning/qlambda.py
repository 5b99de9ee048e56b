"""Q(λ) on fresh rollouts, with no replay and no target network (Gallici et al., 2025)."""

from collections.abc import Iterator, Mapping
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lsc_rllib.compiled import compiled
from lsc_rllib.learning.credit import with_cluster_credit
from lsc_rllib.learning.exploration import greedy
from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.hyperparameters import Hyperparameters
from lsc_rllib.learning.objective import Losses, Model, Objective, backed_up, pick
from lsc_rllib.learning.replay import Replay, Transitions
from lsc_rllib.learning.steps import Steps
from lsc_rllib.networks.mixers import team_sums
from lsc_rllib.networks.sparse import index
from lsc_rllib.networks.team_network import Values

_MOST_REGRET = 1  # A plain mistake needs no widening, and would swamp the loss.
_AT_ONCE = 4096  # Agents in a pass with no gradient. More would not stay in the CPU's cache.


class Minibatch(NamedTuple):
    now: Steps
    targets: Tensor  # For each agent, or with a mixer for each team.
    by_agent: dict[str, Tensor]


class QLambda(Objective):
    """Once it has `train_batch_size` environment steps, it goes over them `num_epochs` times."""

    def __init__(
        self, hyper: Hyperparameters, losses: Losses, share: float, lookback: int = 0
    ) -> None:
        super().__init__(hyper, losses, share, lookback)
        self._last: Steps | None = None  # The batch before, under a delay.
        self._frames, self._waiting = list[Frames](), list[Frames]()
        self._fresh = self._collected = 0  # Environment steps.

    def take(self, frames: Frames, env_steps: int) -> None:
        self._frames.append(frames)
        self._fresh += env_steps
        self._collected += env_steps

    def batches(self, online: Model, rng: np.random.Generator) -> Iterator[Minibatch]:
        if self._fresh < self._own(self.hyper.train_batch_size) or not (batch := self._drain()):
            return
        with torch.no_grad():
            steps, targets, by_agent = self._prepare(online, batch, rng)
        count = len(steps.times)
        parts = max(round(count / (self._own(self.hyper.minibatch_size or 0) or count)), 1)
        for _ in range(self.hyper.num_epochs):
            order = rng.permutation(count)
            if self.hyper.memory:  # An episode's steps stay together.
                _, firsts, episodes = np.unique(steps.episodes, True, True)
                order = order[firsts[episodes]].argsort(kind="stable")
            for rows in np.array_split(order, parts):
                agents = index(steps.members(rows), targets)
                own = targets[index(rows, targets) if self.hyper.mixer else agents]
                yield Minibatch(steps.take(rows), own, {k: v[agents] for k, v in by_agent.items()})

    def losses(
        self, online: Model, target: Model, batch: Minibatch, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        values = online.values(batch.now.inputs(online.network, rng))
        weights = batch.by_agent.get("weights")
        biases = self.hyper.optimism_at(self.steps), self.hyper.team_spirit_at(self.steps)
        return self._td_losses(online, values, batch.now, batch.targets, weights, *biases)

    def get_state(self, with_experience: bool) -> dict[str, Any]:
        """At most a batch is lost, so none is kept."""
        return {"replay": [], "held": 0, "collected": self._collected, "owed": 0.0}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._collected = state["collected"]

    def _drain(self) -> Transitions | None:
        """Every step whose outcome is known. Each episode's last waits for the next batch."""
        replay = Replay.of([*self._waiting, *self._frames], self.hyper.gamma, self.hyper.clipped)
        # One that waited in vain is of a worker that has died.
        latest = np.concatenate([frames.episodes for frames in self._frames])
        self._waiting, self._frames, self._fresh = replay.open_ends(latest), [], 0
        if not replay:
            return None
        batch = replay.transitions(replay.known())
        if not self._lookback:
            return batch
        history, self._last = batch.now.joined(self._last) if self._last else batch.now, batch.now
        now, after = (each._replace(history=history) for each in (batch.now, batch.after))
        return batch._replace(now=now, after=after)

    def _prepare(self, online: Model, batch: Transitions, rng: np.random.Generator) -> Minibatch:
        after = self._values(online, batch.after, rng)
        following = self._value(online, after, batch.after, greedy(after.actions))
        scale, by_agent = self._reward_scale(online.network), {}
        paid = with_cluster_credit(online.network, batch)
        if after.weights is not None:
            by_agent["weights"] = self._returns(paid, after.weights.amax(1), scale, teams=False)
        targets = self._returns(batch, following, scale, bool(self.hyper.mixer))
        if self.hyper.action_gap:
            targets -= self.hyper.action_gap * self._regrets(batch, after.actions)
        return Minibatch(paid.now, targets, by_agent)

    def _values(self, online: Model, steps: Steps, rng: np.random.Generator) -> Values:
        """In parts, unless memory or late messages tie the steps together."""
        count = 1 if self.hyper.memory or self._lookback else ceil(len(steps.heads) / _AT_ONCE)
        parts = steps.split(np.clip(count, 1, len(steps.times)))
        values = [online.values(part.inputs(online.network, rng)) for part in parts]
        columns = zip(*values, strict=True)
        return Values._make(None if each[0] is None else torch.cat(each) for each in columns)

    def _regrets(self, batch: Transitions, next_values: Tensor) -> Tensor:
        """How far each action was below the best, as valued for the step before; else 0.

        Taking it off the target is advantage learning (Baird, 1995), which lets small differences
        add up over updates until they stand out from the noise.
        """
        later, regrets = batch.now.shifted(1), next_values.new_zeros(len(batch.returns), 1)
        known = np.flatnonzero((later >= 0) & (batch.successors >= 0))
        values = next_values[index(batch.successors[known], regrets)]
        below = pick(values, greedy(values)) - pick(values, batch.now.actions[later[known]])
        regrets[index(later[known], regrets), 0] = below.clamp(max=_MOST_REGRET)
        return (team_sums(regrets, batch.now.agents) if self.hyper.mixer else regrets)[:, 0]

    def _returns(self, batch: Transitions, following: Tensor, scale: float, teams: bool) -> Tensor:
        """G = r + γ V(o') + γ λ (G' - V(o')), where the batch has the next step's G'."""
        returns = backed_up(batch, following, scale, teams).numpy(force=True)
        values = np.append(following.numpy(force=True), 0)
        values = values[:-1] if teams else values[batch.successors]
        later = batch.now.shifted(1, teams)
        _carry_back(returns, values, later, self.hyper.gamma * (self.hyper.lambda_ or 0))
        return index(returns, following)


@compiled
def _carry_back(returns: np.ndarray, values: np.ndarray, later: np.ndarray, decay: float) -> None:
    for step in range(len(returns) - 1, -1, -1):
        if later[step] >= 0:
            returns[step] += decay * (returns[later[step]] - values[step])
