"""What the `Worlds` of a user's environment have in common, whatever its interface."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lsc_rllib.envs.infos import InfoTally
from lsc_rllib.envs.roster import Roster
from lsc_rllib.envs.world import Worlds


class Outside(Worlds):
    def __init__(self, roster: Roster, envs: Sequence[Any], count: int) -> None:
        self.names, self.teams, self.dimensions = roster.names, roster.teams, roster.dimensions
        self.finds_positions, self._roster, self._envs = roster.finds_positions, roster, envs
        self._spaces = [*self.teams.values()]
        self._tallies = [InfoTally(roster.info_measures, count) for _ in self.teams]

    def reset(self, world: int, rng: np.random.Generator) -> None:
        for tally in self._tallies:
            tally.clear(world)

    def score(self, world: int, team: int) -> dict[str, float]:
        return self._tallies[team].read(world)

    def picture(self) -> np.ndarray | None:
        env = self._envs[0]
        inner = getattr(env, "unwrapped", env)
        if getattr(inner, "render_mode", None) is None:
            modes = getattr(inner, "metadata", {}).get("render_modes", ())
            if "rgb_array" in modes:
                inner.render_mode = "rgb_array"
            elif modes:
                return None
        try:
            image = env.render() if hasattr(env, "render") else None
        except NotImplementedError:
            return None
        return image if isinstance(image, np.ndarray) and image.ndim in (2, 3) else None

    def _states(self, env: Any, worlds: int) -> np.ndarray:
        try:
            state = env.state() if callable(getattr(env, "state", None)) else ()
        except NotImplementedError:
            state = ()
        states = np.asarray(state, np.float32)
        if not np.isfinite(states).all():
            raise ValueError("The environment's state holds NaN or infinity.")
        return states.reshape(worlds, states.size // worlds)
