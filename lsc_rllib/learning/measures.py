"""What is reported of episodes, in training and evaluation alike."""

from collections.abc import Mapping, Sequence
from math import nan

import numpy as np

from lsc_rllib.envs.world import Agents

Measures = dict[str, float]
NAMES = ("return", "steps", "messages", "max_load", "reward_per_step")


class Tally:
    """Running totals of one team's episode in each world."""

    def __init__(self, worlds: int) -> None:
        self._totals = np.zeros((len(NAMES), worlds))

    @property
    def returns(self) -> np.ndarray:
        return self._totals[0]

    def add(self, agents: Agents, rewards: np.ndarray, load: np.ndarray) -> None:
        returns, steps, messages, max_load, reward_per_step = self._totals
        rows = agents.rows
        team_rewards = np.bincount(rows, rewards, len(steps))
        returns += team_rewards
        steps += agents.sizes > 0
        messages += np.bincount(rows, load, len(steps))
        np.maximum.at(max_load, rows, load.astype(float))
        reward_per_step += team_rewards / np.maximum(agents.sizes, 1)

    def read(self, world: int) -> Measures:
        measures = dict(zip(NAMES, self._totals[:, world].tolist(), strict=True))
        for name in ("messages", "reward_per_step"):
            measures[name] /= max(measures["steps"], 1)
        return measures

    def clear(self, world: int) -> None:
        self._totals[:, world] = 0


def summarise(episodes: Sequence[Mapping[str, float]], names: Sequence[str]) -> Measures:
    """Means over episodes (NaN if there are none), and the paper's kill-death ratio of them."""
    means = {
        name: sum(episode[name] for episode in episodes) / len(episodes) if episodes else nan
        for name in names
    }
    if "kills" in means:
        exposure = means["deaths"] * means["steps"]
        means["kill_death_ratio"] = means["kills"] / exposure if exposure else nan
    return means
