"""The policy of a whole team: RLlib's face for acting and learning."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import torch
import tree
from gymnasium import Space
from ray.rllib.policy.torch_policy_v2 import TorchPolicyV2
from torch import Tensor

from lsc_rllib.envs.spaces import MASK_KEY, RADIO_KEY, Spaces
from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.acting import Decision
from lsc_rllib.learning.hyperparameters import Hyperparameters
from lsc_rllib.learning.learner import Learner, make_optimizer
from lsc_rllib.learning.objective import Objective
from lsc_rllib.learning.state import TeamState
from lsc_rllib.migrations import upgrade_channel, upgrade_policy
from lsc_rllib.networks.architecture import PARTS, Architecture, Sizes
from lsc_rllib.networks.team_network import TeamNetwork
from lsc_rllib.plugin.envs import team_spaces
from lsc_rllib.plugin.model import LSCModel
from lsc_rllib.plugin.seeds import Streams
from lsc_rllib.structure.cbrp import check_positions

Weights = dict[str, np.ndarray]
# The settings that may depend on the run's length: all but the network's.
SCHEDULE = tuple(Hyperparameters.model_fields.keys() - {*Sizes.model_fields, *PARTS, "lossless"})


class LSCPolicy(TorchPolicyV2):
    """One observation is a team's: `observations`, `positions` and `alive`, one row per agent."""

    model: LSCModel
    objective: Objective  # The algorithm gives one to each policy that it trains.

    def __init__(self, observation_space: Space, action_space: Space, config: dict) -> None:
        named = {"lambda_": config.get("lambda")} | dict(config)  # As RLlib's dict has it.
        self.hyper = Hyperparameters.parse(
            {k: named[k] for k in named.keys() & Hyperparameters.model_fields}
        )
        self.role = role = config["model"]["custom_model_config"]  # See `policy_mapping`.
        role["architecture"] = upgrade_channel(role["architecture"])
        self.architecture = Architecture.parse(role["architecture"])
        if "team_size" in role:  # Or else it comes with its spaces.
            team = self.architecture.spaces, role["team_size"], role["dimensions"]
            observation_space, action_space = team_spaces(*team)
        super().__init__(observation_space, action_space, config)
        if config["in_evaluation"] and not role.get("imported"):  # It may have its own channel.
            self.architecture = self.architecture.under(**config["_conditions"])
            self.model.network.architecture = self.architecture
        self.target_model = deepcopy(self.model.eval()).requires_grad_(False)
        self._actor, self._stand_in = self.model, deepcopy(self.target_model)
        self._streams = Streams(config, config.get("worker_index", 0), config.get("__policy_id"))
        self.learner = Learner(self.model.network, self.target_model.network, *self._optimizers)

    def optimizer(self) -> torch.optim.Optimizer:
        return make_optimizer(self.model.network, self.hyper.lr)

    @property
    def epsilon(self) -> float:
        return self.hyper.epsilon_at(self.global_timestep)

    @property
    def schedule(self) -> dict[str, Any]:
        return {key: getattr(self.hyper, key) for key in SCHEDULE}

    def reschedule(self, schedule: Mapping[str, Any]) -> None:
        self.hyper = self.hyper.model_copy(update=schedule)
        self.config.update({key.replace("lambda_", "lambda"): v for key, v in schedule.items()})
        if hasattr(self, "objective"):
            self.objective.hyper = self.hyper

    def own_settings(self) -> dict[str, Any]:
        """What makes another like it, in the same run."""
        return self.hyper.settings() | {"model": {"custom_model_config": self.role}}

    def act(self, agents: Agents, state: TeamState, explore: bool) -> tuple[Decision, TeamState]:
        rng = self._streams.get("exploration", self.global_timestep)
        how: dict[str, Any] = {"rng": rng}
        if explore:
            how["epsilon"] = self.epsilon
            how["temperature"] = self.hyper.temperature_at(self.global_timestep)
        decision, (state,) = self._actor({"obs": agents, "explore": how}, [state])
        return decision, state

    def compute_actions(
        self,
        obs_batch: Mapping[str, np.ndarray],
        state_batches: Sequence[np.ndarray] | None = None,
        *args: Any,
        explore: bool | None = None,
        **kwargs: Any,
    ) -> tuple[np.ndarray, list[np.ndarray], dict[str, np.ndarray]]:
        """Actions, [heads, any memory] and weights for B teams of n; 0 for the dead."""
        spaces, alive = self.architecture.spaces, np.asarray(obs_batch["alive"], bool)
        masks = np.asarray(obs_batch[MASK_KEY])[alive].tolist() if MASK_KEY in obs_batch else None
        names = [self.role["names"][i] for i in alive.nonzero()[1]] if spaces.roles else []
        radios = np.asarray(obs_batch[RADIO_KEY])[alive] if RADIO_KEY in obs_batch else None
        agents = Agents(
            spaces.pack(_living(obs_batch["observations"], alive, spaces), masks, names, radios),
            check_positions(np.asarray(obs_batch["positions"])[alive]),
            alive.nonzero()[1],
            alive.sum(axis=1),
        )
        states = [*map(np.asarray, state_batches or [np.zeros_like(alive)])]
        heads, memory, *_ = [*states, np.zeros((*alive.shape, 0), np.float32)]
        before = TeamState(agents.keys, heads[alive].astype(bool), (), memory[alive])
        decision, state = self.act(
            agents, before, self.config["explore"] if explore is None else explore
        )

        def unpack(packed: np.ndarray) -> np.ndarray:
            padded = np.zeros((*alive.shape, *packed.shape[1:]), packed.dtype)
            padded[alive] = packed
            return padded

        extra = {"weights": unpack(decision.weights)}
        return (
            unpack(spaces.own_actions(decision.actions, names)),
            [*map(unpack, [state.heads, state.memory][: 1 + bool(self.architecture.remembered)])],
            extra,
        )

    def compute_actions_from_input_dict(
        self, input_dict: Mapping[str, Any], explore: bool | None = None, **kwargs: Any
    ) -> tuple[np.ndarray, list[np.ndarray], dict[str, np.ndarray]]:
        state = [input_dict[key] for key in ("state_in_0", "state_in_1") if key in input_dict]
        return self.compute_actions(input_dict["obs"], state, explore=explore)

    def loss(self, model: LSCModel, dist_class: None, train_batch: Any) -> dict[str, Tensor]:
        rng = self._streams.get("channel", self.global_timestep)
        self.objective.steps = self.global_timestep
        return self.objective.losses(model, self.target_model, train_batch, rng)

    def learn_on_batch(self, batch: Any) -> dict[str, float]:
        """With None, it follows the other learners' gradients."""
        stats: dict[str, float] = {}
        if batch:
            self.callbacks.on_learn_on_batch(policy=self, train_batch=batch, result=stats)
        losses: Any = partial(self.loss, self.model, None, batch) if batch else dict
        stats |= self.learner.update(losses, self.hyper, self.global_timestep)
        self.num_grad_updates += 1
        return stats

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
        saved = state["policy_spec"]["config"]["model"]["custom_model_config"]
        wavelength = saved["architecture"].get("offset_wavelength")
        if wavelength and self.architecture.offset_wavelength:  # It depends on how a survey went.
            self.architecture = self.architecture.under(offset_wavelength=wavelength)
        self.architecture.check_same_network(saved["architecture"])
        for model in (self.model, self.target_model, self._stand_in):
            model.network.architecture = self.architecture
        offsets = {"offset_wavelength": self.architecture.offset_wavelength}
        self.role["architecture"] = self.role["architecture"] | offsets
        state = upgrade_policy(_own_optimizer(state), [*dict(self.model.named_parameters())])
        # RLlib would swap in the saved config, with its `explore` and `lr`.
        del state["policy_spec"]
        super().set_state(state)
        self.num_grad_updates: int = state["num_grad_updates"]
        weights = {name: torch.tensor(array) for name, array in state["target_weights"].items()}
        self.target_model.load_state_dict(weights)
        self._streams.set_state(state["streams"])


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
