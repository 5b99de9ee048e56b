"""What a little random play shows of an environment."""

from collections import Counter
from math import ceil, sqrt
from time import monotonic
from typing import NamedTuple

import numpy as np
import scipy

from lsc_rllib.envs.games import Games
from lsc_rllib.envs.loop import Loop
from lsc_rllib.envs.sides import Rivalry
from lsc_rllib.envs.vector import VectorEnv
from lsc_rllib.envs.world import Scenario

_STEPS, _SECONDS = 160, 3
_LEAST = 8  # Steps from which to judge rewards.
_SLOW = 0.01, 1e-4  # Seconds for a step, and for each agent in it. An update takes about 0.003.


class Survey(NamedTuple):
    """Of the first team."""

    agents: float  # Living, on average.
    most: int  # Living at once.
    nearest: float | None  # The usual distance to the nearest teammate, if the game tells.
    local: float | None  # And to the √n-th nearest.
    shared: bool  # Whether they are mostly paid alike.
    floats: bool  # Whether observations may have any size.
    images: bool
    late: bool  # Whether a reward came after its agent's end.
    batched: bool  # Whether many worlds cost little more than one.
    length: int | None  # These two as in `Scenario`.
    batch: int | None
    continuous: bool  # Whether any team's actions are.
    sparse: bool  # Whether nearly all steps pay nothing.
    searching: bool  # Whether nearly all that agents are paid is a fixed cost of time.
    slow: bool  # Whether a step costs more than a few updates.


def survey(scenario: Scenario, rivalry: Rivalry | None = None) -> Survey:
    """The same for any seed of a run. A slow simulator is played for fewer steps."""
    envs, deadline = VectorEnv(scenario, 1, np.random.default_rng(0)), 0.0
    sizes, distances, rewards, late = [], [], [], False
    seconds, paying = [], []
    for time in range(_STEPS):
        if not envs.running[0]:
            envs.reset(0)
        teams = [envs.worlds.observe(team, envs.running) for team in range(len(envs.teams))]
        pairs = zip(envs.teams.values(), teams, strict=True)
        actions = [spaces.at_random(each.views, envs.rng) for spaces, each in pairs]
        start, step = monotonic(), envs.step(actions)
        seconds.append(monotonic() - start)
        paying.append(bool(step.rewards[0].any() or step.late))
        paid, late = step.rewards[0], late or any(each.time >= 0 for each in step.late)
        if rivalry:
            rivalry.see(paid, teams[0].sizes)
        sizes += [len(paid)] * bool(len(paid))
        if len(paid) > 1:
            rewards.append(paid)
            if envs.worlds.dimensions and time % 4 == 0:
                distances.append(_distances(teams[0].positions))
        deadline = deadline or monotonic() + _SECONDS  # The first step may have had to compile.
        if monotonic() > deadline:
            break
    nearest, local = map(_usual, np.concatenate([np.zeros((0, 2)), *distances]).T)
    spaces = next(iter(envs.teams.values()))
    agents, own = float(np.mean(sizes or [1])), isinstance(envs.worlds, Games)
    return Survey(
        agents=agents,
        most=max(sizes, default=1),
        nearest=None if envs.worlds.finds_positions else nearest,
        local=local,
        shared=_shared(rewards),
        floats=spaces.dtype == np.float32,
        images=len(spaces.shape) > 1,
        late=late,
        batched=not isinstance(envs.worlds, Loop | Games),
        length=scenario.length,
        batch=scenario.batch,
        continuous=any(each.continuous for each in envs.teams.values()),
        sparse=bool(np.mean(paying) < 0.02),
        searching=_searching(rewards),
        slow=own and bool(np.quantile(seconds, 0.25) > _SLOW[0] + agents * _SLOW[1]),
    )


def _distances(positions: np.ndarray) -> np.ndarray:
    """[some agents, 2] as in `Survey`. Each agent is its own first."""
    n = len(positions)
    return scipy.spatial.KDTree(positions).query(
        positions[:: ceil(n / 64)], [2, min(ceil(sqrt(n)) + 1, n)]
    )[0]


def _usual(distances: np.ndarray) -> float | None:
    return float(np.median(distances[distances > 0])) if distances.any() else None


def _shared(steps: list[np.ndarray]) -> bool:
    """A cost that everyone pays in most steps, as for time, says nothing."""
    usual = _commonest(np.concatenate([[], *steps]))
    alike = [np.ptp(paid) == 0 for paid in steps if (paid != usual).any()]
    return len(alike) >= _LEAST and bool(np.mean(alike) > 0.7)


def _searching(steps: list[np.ndarray]) -> bool:
    paid = np.concatenate([[], *steps])
    cost = _commonest(paid := paid[paid != 0])
    return len(steps) >= _LEAST and bool(cost < 0 and np.mean(paid == cost) > 0.95)


def _commonest(rewards: np.ndarray) -> float:
    return Counter(rewards.tolist() or [0]).most_common(1)[0][0]
