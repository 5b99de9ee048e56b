"""What a little random play shows of an environment."""

from collections import Counter
from math import ceil, sqrt
from time import monotonic
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from lsc_rllib.envs.loop import Loop
from lsc_rllib.envs.sides import Rivalry
from lsc_rllib.envs.vector import VectorEnv
from lsc_rllib.envs.world import Scenario

_STEPS, _SECONDS = 160, 3


class Survey(NamedTuple):
    """Of the first team."""

    agents: float  # Living, on average.
    nearest: float | None  # The usual distance to the nearest teammate, if that is known.
    local: float | None  # And to the √n-th nearest.
    shared: bool  # Whether they are mostly paid alike.
    floats: bool  # Whether observations may have any size.
    images: bool
    late: bool  # Whether a reward came after its agent's end.
    batched: bool  # Whether many worlds cost little more than one.
    length: int | None  # As in `Scenario`.


def survey(scenario: Scenario, rivalry: Rivalry | None = None) -> Survey:
    """The same for any seed of a run. A slow simulator is played for fewer steps."""
    envs, deadline = VectorEnv(scenario, 1, np.random.default_rng(0)), monotonic() + _SECONDS
    sizes, distances, rewards, late = [], [], [], False
    for time in range(_STEPS):
        if not envs.running[0]:
            envs.reset(0)
        teams = [envs.worlds.observe(team, envs.running) for team in range(len(envs.teams))]
        pairs = zip(envs.teams.values(), teams, strict=True)
        step = envs.step([spaces.at_random(each.views, envs.rng) for spaces, each in pairs])
        paid, late = step.rewards[0], late or any(each.time >= 0 for each in step.late)
        if rivalry:
            rivalry.see(paid, teams[0].sizes)
        sizes += [len(paid)] * bool(len(paid))
        if len(paid) > 1:
            rewards.append(paid)
            if envs.worlds.dimensions and time % 4 == 0:
                distances.append(_distances(teams[0].positions))
        if monotonic() > deadline:
            break
    nearest, local = map(_usual, np.concatenate([np.zeros((0, 2)), *distances]).T)
    spaces = next(iter(envs.teams.values()))
    return Survey(
        agents=float(np.mean(sizes or [1])),
        nearest=nearest,
        local=local,
        shared=_shared(rewards),
        floats=spaces.dtype == np.float32,
        images=len(spaces.shape) > 1,
        late=late,
        batched=not isinstance(envs.worlds, Loop),
        length=scenario.length,
    )


def _distances(positions: np.ndarray) -> np.ndarray:
    """[some agents, 2] as in `Survey`. Each agent is its own first."""
    n = len(positions)
    return KDTree(positions).query(positions[:: ceil(n / 64)], [2, min(ceil(sqrt(n)) + 1, n)])[0]


def _usual(distances: np.ndarray) -> float | None:
    return float(np.median(distances[distances > 0])) if distances.any() else None


def _shared(steps: list[np.ndarray]) -> bool:
    """A cost that everyone pays in most steps, as for time, says nothing."""
    counts = Counter(reward for paid in steps for reward in paid.tolist())
    usual, _ = max(counts.items(), key=lambda pair: pair[1], default=(0, 0))
    alike = [np.ptp(paid) == 0 for paid in steps if (paid != usual).any()]
    return len(alike) >= 8 and bool(np.mean(alike) > 0.7)
