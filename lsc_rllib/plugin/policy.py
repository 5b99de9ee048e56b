"""The policy of a whole team: it acts, and learns from both losses."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from operator import itemgetter
from typing import Any

import numpy as np
import torch
import tree
from gymnasium import Space
from ray.rllib.policy.torch_policy_v2 import TorchPolicyV2
from torch import Tensor

from lsc_rllib.envs.spaces import MASK_KEY, Spaces
from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.losses import td_losses
from lsc_rllib.learning.optimizer import clip, hidden_matrices, step
from lsc_rllib.learning.player import Decision, decide
from lsc_rllib.learning.recipe import Recipe
from lsc_rllib.learning.replay import Transitions
from lsc_rllib.networks.architecture import Architecture
from lsc_rllib.networks.channel import Mail
from lsc_rllib.networks.team_network import TeamNetwork
from lsc_rllib.plugin.envs import team_spaces
from lsc_rllib.plugin.model import LSCModel
from lsc_rllib.plugin.seeds import Streams
from lsc_rllib.structure.cbrp import check_positions

Weights = dict[str, np.ndarray]
# The settings that depend on the run's length.
SCHEDULE = ("schedule_steps", "epsilon_curve", "num_steps_sampled_before_learning_starts")


class LSCPolicy(TorchPolicyV2):
    """One observation is a team's: `observations`, `positions` and `alive`, one row per agent."""

    model: LSCModel

    def __init__(self, observation_space: Space, action_space: Space, config: dict) -> None:
        self.recipe = Recipe.parse(
            {key: config[key] for key in config.keys() & Recipe.model_fields}
        )
        self.role = role = config["model"]["custom_model_config"]  # See `casting`.
        self.architecture = Architecture.parse(role["architecture"])
        if "team_size" in role:  # A policy of format 1 comes with its spaces.
            team = self.architecture.spaces, role["team_size"], role["dimensions"]
            observation_space, action_space = team_spaces(*team)
        super().__init__(observation_space, action_space, config)
        if config["in_evaluation"] and not role.get("imported"):  # It may have its own channel.
            self.architecture = self.architecture.under(**config["_conditions"])
            self.model.network.architecture = self.architecture
        self.target_model = deepcopy(self.model.eval()).requires_grad_(False)
        self._actor, self._stand_in = self.model, deepcopy(self.target_model)
        self._streams = Streams(config, config.get("worker_index", 0), config.get("__policy_id"))
        # Listed once: walking the modules costs more than a small update's arithmetic.
        self._online: list[Tensor] = list(self.model.parameters())
        self._target: list[Tensor] = list(self.target_model.parameters())
        self._matrices = hidden_matrices(self.model.network.q) if self.recipe.muon else []

    def optimizer(self) -> torch.optim.Optimizer:
        """One parameter group for each network."""
        groups = [{"params": part.parameters()} for part in self.model.network.children()]
        return torch.optim.Adam(groups, lr=self.recipe.lr, fused=True)

    @property
    def epsilon(self) -> float:
        return self.recipe.epsilon_at(self.global_timestep)

    @property
    def schedule(self) -> dict[str, Any]:
        return {key: getattr(self.recipe, key) for key in SCHEDULE}

    def reschedule(self, schedule: Mapping[str, Any]) -> None:
        self.recipe = self.recipe.model_copy(update=schedule)
        self.config.update(schedule)

    def own_settings(self) -> dict[str, Any]:
        """What makes another like it, in the same run."""
        return self.recipe.settings() | {"model": {"custom_model_config": self.role}}

    def decide(
        self, agents: Agents, previous_heads: np.ndarray, explore: bool, mail: Mail = ()
    ) -> Decision:
        rng = self._streams.get("exploration", self.global_timestep)
        epsilon, size = self.epsilon if explore else 0, self.architecture.message_bytes
        return decide(self._actor.run, size, agents, previous_heads, rng, mail, epsilon)

    def compute_actions(
        self,
        obs_batch: Mapping[str, np.ndarray],
        state_batches: Sequence[np.ndarray] | None = None,
        *args: Any,
        explore: bool | None = None,
        **kwargs: Any,
    ) -> tuple[np.ndarray, list[np.ndarray], dict[str, np.ndarray]]:
        """Actions, [heads] and weights for B teams of n, each [B, n] and 0 for the dead."""
        spaces, alive = self.architecture.spaces, np.asarray(obs_batch["alive"], bool)
        masks = np.asarray(obs_batch[MASK_KEY])[alive].tolist() if MASK_KEY in obs_batch else None
        agents = Agents(
            spaces.pack(_living(obs_batch["observations"], alive, spaces), masks),
            check_positions(np.asarray(obs_batch["positions"])[alive]),
            alive.nonzero()[1],
            alive.sum(axis=1),
        )
        heads = np.asarray(state_batches[0], bool) if state_batches else np.zeros_like(alive)
        explore = self.config["explore"] if explore is None else explore
        decision = self.decide(agents, heads[alive], explore)

        def unpack(packed: np.ndarray) -> np.ndarray:
            padded = np.zeros_like(alive, packed.dtype)
            padded[alive] = packed
            return padded

        extra = {"weights": unpack(decision.weights)}
        return unpack(decision.actions + spaces.first_action), [unpack(decision.heads)], extra

    def compute_actions_from_input_dict(
        self, input_dict: Mapping[str, Any], explore: bool | None = None, **kwargs: Any
    ) -> tuple[np.ndarray, list[np.ndarray], dict[str, np.ndarray]]:
        state = [input_dict["state_in_0"]] if "state_in_0" in input_dict else None
        return self.compute_actions(input_dict["obs"], state, explore=explore)

    def loss(
        self, model: LSCModel, dist_class: None, train_batch: Transitions
    ) -> dict[str, Tensor]:
        rng = self._streams.get("channel", self.global_timestep)
        return td_losses(model.run, self.target_model.run, train_batch, self.recipe.double_q, rng)

    def learn_on_batch(self, batch: Transitions) -> dict[str, float]:
        """One update of both networks and their targets."""
        stats: dict[str, float] = {}
        self.callbacks.on_learn_on_batch(policy=self, train_batch=batch, result=stats)
        with self._learning():
            losses = self.loss(self.model, None, batch)
        stats |= {name: loss.item() for name, loss in losses.items()}
        if not all(np.isfinite(stats[name]) for name in losses):
            raise FloatingPointError(f"Training has diverged ({stats}). Try a lower lr.")

        (optimizer,) = self._optimizers
        torch.autograd.backward(list(losses.values()))
        for group in optimizer.param_groups:
            group["lr"] = self.recipe.lr_at(self.global_timestep)
            if self.recipe.grad_clip:  # Apart, or one loss would scale the other's gradient.
                clip(group["params"], self.recipe.grad_clip)
        step(optimizer, self._matrices)
        for parameter in self._online:
            parameter.grad = None
        with torch.no_grad():
            torch._foreach_lerp_(self._target, self._online, self.recipe.tau)  # Eq. 4
        self.num_grad_updates += 1
        return stats

    @contextmanager
    def _learning(self) -> Iterator[None]:
        """A user's dropout and batch norm act as in training here, and nowhere else."""
        if not self.architecture.custom:  # Switching modes takes longer than a small update.
            yield
            return
        self.model.train()
        try:
            yield
        finally:
            self.model.eval()
        for ours, target in zip(self.model.buffers(), self.target_model.buffers(), strict=True):
            target.copy_(ours)

    def is_sound(self) -> bool:
        return all(each.isfinite().all() for each in self._online)

    @contextmanager
    def held_still(self) -> Iterator[None]:
        """Act on today's weights, and hand those out, while another thread learns."""
        self._stand_in.load_state_dict(self.model.state_dict())
        self._actor = self._stand_in
        try:
            yield
        finally:
            self._actor = self.model

    def start_from(self, network: TeamNetwork) -> None:
        for model in (self.model, self.target_model):
            model.network.load_state_dict(network.state_dict())

    def get_weights(self) -> Weights:
        return _copy_weights(self._actor)

    def get_state(self) -> dict[str, Any]:
        return _own_optimizer(super().get_state()) | {
            "target_weights": _copy_weights(self.target_model),
            "streams": self._streams.get_state(),
            "connector_configs": {},  # Unused, and pickled as bytecode.
        }

    def set_state(self, state: dict[str, Any]) -> None:
        state = _own_optimizer(state)
        # RLlib would swap in the saved config, with its `explore` and `lr`.
        saved = state.pop("policy_spec")["config"]["model"]["custom_model_config"]
        self.architecture.check_same_network(saved["architecture"])
        super().set_state(state)
        self.num_grad_updates: int = state["num_grad_updates"]
        weights = {name: torch.tensor(array) for name, array in state["target_weights"].items()}
        self.target_model.load_state_dict(weights)
        self._streams.set_state(state.get("streams", {}))


def _living(observations: Any, alive: np.ndarray, spaces: Spaces) -> list[Any]:
    """From [B][n] observations, or from one observation's structure with [B, n, ...] arrays."""
    places = [*zip(*alive.nonzero(), strict=True)]
    if isinstance(observations, Mapping | tuple):
        return [tree.map_structure(itemgetter(at), observations) for at in places]
    seen = [observations[row][agent] for row, agent in places]
    if any(leaf.path for leaf in spaces.leaves) and not all(
        isinstance(each, Mapping | tuple) for each in seen
    ):
        raise ValueError("Give observations as the environment does, not flattened.")
    return seen


def _copy_weights(model: LSCModel) -> Weights:
    """RLlib's own `get_weights` aliases the live parameters."""
    return {name: tensor.numpy(force=True).copy() for name, tensor in model.state_dict().items()}


def _own_optimizer(state: dict[str, Any]) -> dict[str, Any]:
    """RLlib shares Adam's arrays between a state and the policy that gave or took it."""
    return state | {"_optimizer_variables": deepcopy(state["_optimizer_variables"])}
