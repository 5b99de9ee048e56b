"""The measures of several teams, as those of one."""

from collections.abc import Sequence

import numpy as np

from lsc_rllib.learning.measures import Measures

_LARGEST = ("steps", "max_load", "rounds")


def together(teams: Sequence[Measures], sizes: Sequence[int]) -> Measures:
    """Of one episode. Whatever is not a maximum or a mean is a count, and adds up."""
    if len(teams) == 1:
        return teams[0]
    clusters = [team.get("clusters", 0) for team in teams]
    means = {"reward_per_step": sizes, "win_rate": sizes, "cluster_size": clusters}

    def combined(name: str) -> float:
        values = [team[name] for team in teams]
        if weights := sizes if name.startswith(("mean_", "last_")) else means.get(name):
            return float(np.dot(values, weights) / (sum(weights) or 1))
        return max(values) if name in _LARGEST else sum(values)

    return {name: combined(name) for name in teams[0]}
