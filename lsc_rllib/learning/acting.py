"""The one way to take a step: choose weights, elect, wire, exchange, and choose actions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.exploration import EpsilonGreedy, from_normal
from lsc_rllib.learning.state import TeamState
from lsc_rllib.networks import memory
from lsc_rllib.networks.architecture import Architecture
from lsc_rllib.networks.channel import ChannelState
from lsc_rllib.networks.features import Features
from lsc_rllib.networks.rotary import Rotary
from lsc_rllib.networks.sparse import index
from lsc_rllib.networks.team_network import NUM_WEIGHTS, Inputs, TeamNetwork
from lsc_rllib.structure.cbrp import Election, elect
from lsc_rllib.structure.graph import Graph


class Decision(NamedTuple):
    """What each of N agents did in a step."""

    actions: np.ndarray  # [N], or [N, parts].
    weights: np.ndarray  # In the election, or 0.
    heads: np.ndarray  # bool
    graph: Graph
    memory: np.ndarray  # [N, size] as it was before the step.
    election: Election | None = None
    channel: ChannelState | None = None
    architecture: Architecture | None = None


# `act`, with its network and how much it explores.
Actor = Callable[[Agents, TeamState, np.random.Generator], tuple[Decision, TeamState]]


@torch.inference_mode()
def act(
    network: TeamNetwork,
    agents: Agents,
    state: TeamState,
    rng: np.random.Generator,
    epsilon: float | None = None,
    temperature: float = 0,
) -> tuple[Decision, TeamState]:
    """With no `epsilon` it does not explore."""
    arch, state, choose = network.architecture, state.of(agents), EpsilonGreedy(epsilon or 0, rng)
    features, near = network.features(agents.views), network.neighbourhood(agents)
    channel = network.channel(agents, rng, state.in_flight)

    weights, heads, election = np.zeros(len(near), np.int8), state.heads, None
    if arch.elects:
        weights = _election_weights(network, agents, features, choose).astype(np.int8)
        election = elect(near, weights, heads, channel.drops if arch.channel.loss else None)
        heads = election.heads

    graph, here = network.wire(agents, near, heads), network.rotary(agents.positions)
    remembered = state.memory if state.memory.size else np.zeros((len(near), arch.remembered), "f4")
    past = memory.Past(remembered, np.full(len(near), -1)) if arch.remembered else None
    values = network(Inputs(agents, features, graph, channel, here, past))

    if arch.stochastic and epsilon is not None:
        choose, temperature = EpsilonGreedy(0, rng), 1
    if arch.spaces.continuous:
        actions = from_normal(values.actions, rng if temperature else None)
    else:
        actions = choose(values.actions, temperature).astype(np.int32)
    decision = Decision(actions, weights, heads, graph, remembered, election, channel, arch)
    if past:
        remembered = _remember(arch, decision, here, values.hidden)
    return decision, TeamState(state.keys, heads, channel.in_flight, remembered)


def act_at_random(
    spaces: Spaces, agents: Agents, state: TeamState, rng: np.random.Generator
) -> tuple[Decision, TeamState]:
    actions, silence = spaces.at_random(agents.views, rng), Graph([], np.zeros_like(agents.sizes))
    weights, blank = np.zeros(len(actions), np.int8), np.zeros((len(actions), 0))
    return Decision(actions, weights, weights > 0, silence, blank), state


def _remember(arch: Architecture, decision: Decision, here: Rotary, hidden: Tensor) -> np.ndarray:
    state, trail, last_action = arch.recalled(decision.memory)
    if arch.memory:
        state = hidden[:, -memory.SIZE :].numpy(force=True)
    if arch.trail:
        trail = memory.extended(index(trail, hidden), here).numpy(force=True)
    if arch.last_action:
        last_action = arch.spaces.one_hot(decision.actions)
    return np.hstack([state, trail, last_action], dtype=np.float32)


def _election_weights(
    network: TeamNetwork, agents: Agents, features: Features, choose: EpsilonGreedy
) -> np.ndarray:
    if network.generator:
        return choose(network.generator(features))
    if network.architecture.weights == "random":
        return choose.rng.integers(NUM_WEIGHTS, size=len(agents.ids))
    if network.architecture.weights == "fixed":  # The same stream gives each id the same draw.
        draws = np.random.default_rng(int(network.salt)).random(agents.ids.max(initial=0) + 1)
        return draws[agents.ids] * NUM_WEIGHTS // 1
    return np.zeros(len(agents.ids))
