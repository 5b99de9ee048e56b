"""What is reported of episodes, in training and evaluation alike."""

from collections.abc import Mapping, Sequence
from math import nan

import numpy as np

from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.acting import Decision

Measures = dict[str, float]
PER_STEP = (
    *("reward_per_step", "messages", "messages_lost", "bytes", "rounds", "clusters"),
    *("cluster_size", "election_messages", "heads_merged", "heads_died", "heads_elected"),
    "heads_replaced",
)
NAMES = ("return", "steps", "max_load", *PER_STEP)


class Tally:
    """Running totals of one team's episode in each world."""

    def __init__(self, worlds: int) -> None:
        self._totals = {name: np.zeros(worlds) for name in (*NAMES, "last_heads")}

    @property
    def returns(self) -> np.ndarray:
        return self._totals["return"]

    def add(
        self, worlds: np.ndarray, agents: Agents, decision: Decision, rewards: np.ndarray
    ) -> None:
        """Count a step of the `worlds` [B] bool, outside which `agents` has empty rows."""
        totals, rows, teams = self._totals, agents.rows, len(worlds)

        def by_team(values: np.ndarray) -> np.ndarray:
            return np.bincount(rows, values, teams)

        team_rewards, living = by_team(rewards), agents.sizes
        step = {"return": team_rewards, "reward_per_step": team_rewards / living.clip(1)}
        if (graph := decision.graph).rounds and decision.architecture:
            load = graph.load(len(rows))
            np.maximum.at(totals["max_load"], rows, load.astype(float))
            step["messages"] = by_team(load)
            step["bytes"] = step["messages"] * decision.architecture.message_bytes
            step["rounds"] = graph.depth * (living > 0)
            step["clusters"] = np.bincount(rows[graph.heads], minlength=teams)
            memberships = np.bincount(rows[graph.heads], graph.sizes, teams)
            step["cluster_size"] = memberships / step["clusters"].clip(1)
        if decision.channel:
            step["messages_lost"] = by_team(decision.channel.lost)
        if decision.election:
            heads, previous, heard_a_head, load = decision.election
            new, begun = heads & ~previous, totals["steps"] > 0
            step["election_messages"] = by_team(load)
            step["heads_merged"] = by_team(previous & ~heads)
            step["heads_died"] = (totals["last_heads"] - by_team(previous)) * worlds
            step["heads_elected"] = by_team(new & ~heard_a_head) * begun
            step["heads_replaced"] = by_team(new & heard_a_head)
            totals["last_heads"][worlds] = by_team(heads)[worlds]
        for name, values in (step | {"steps": worlds}).items():
            totals[name] += values

    def read(self, world: int) -> Measures:
        totals = {name: float(self._totals[name][world]) for name in NAMES}
        return totals | {name: totals[name] / max(totals["steps"], 1) for name in PER_STEP}

    def clear(self, worlds: list[int]) -> None:
        for totals in self._totals.values():
            totals[worlds] = 0


def summarise(episodes: Sequence[Mapping[str, float]], names: Sequence[str]) -> Measures:
    """Means over episodes (NaN if there are none), and the paper's kill-death ratio of them."""
    means = {
        name: sum(episode[name] for episode in episodes) / len(episodes) if episodes else nan
        for name in names
    }
    if "kills" in means:
        exposure = means["deaths"] * means["steps"]
        flawless = np.inf if means["kills"] > 0 else nan
        means["kill_death_ratio"] = means["kills"] / exposure if exposure else flawless
    return means
