"""Episodes played in lock-step, with one forward pass per team for all worlds."""

from math import inf
from secrets import randbits

import numpy as np

from lsc_rllib.envs.arena import Arena
from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.measures import Measures, Tally
from lsc_rllib.learning.player import Decider, Decision, Player


class Rollout:
    """One decider plays all of an arena's open teams; the first team is measured.

    At most `episodes` are started and each is played out, so short ones are not favoured.
    Call `restart`, then `step`, for as long as the arena has a running world.
    """

    def __init__(self, arena: Arena, decider: Decider, episodes: float = inf) -> None:
        self.arena = arena
        self._unstarted = episodes
        self._players = [Player(decider) for _ in arena.teams]
        self.tally = Tally(len(arena.worlds))
        self._episodes = np.zeros((len(arena.teams), len(arena.worlds)), np.int64)

    def restart(self) -> list[int]:
        """Start episodes in the idle worlds, and name those worlds."""
        idle = np.flatnonzero(~self.arena.running).tolist()
        idle = idle[: int(min(len(idle), self._unstarted))]
        self._unstarted -= len(idle)
        for world in idle:
            self.arena.reset(world)
            self.tally.clear(world)
            # Not from the seed: a restarted worker must not continue its predecessor's episodes.
            self._episodes[:, world] = [randbits(63) for _ in self._players]
        return idle

    def step(self) -> list[Frames]:
        arena = self.arena
        playing, times = arena.running.copy(), arena.times.copy()
        seen = [arena.observe(team, playing) for team in range(len(self._players))]
        decisions = [
            player.play(agents, times == 0)
            for player, agents in zip(self._players, seen, strict=True)
        ]
        rewards, terminated, truncated = arena.step([decision.actions for decision in decisions])
        self.tally.add(seen[0], rewards[0], decisions[0].load)

        frames = []
        for team, player in enumerate(self._players):
            frames.append(
                self._frames(
                    team, playing, times, seen[team], decisions[team], rewards[team], terminated
                )
            )
            if truncated.any():  # Returns go on past a time limit, so its heads are needed too.
                last = arena.observe(team, truncated)
                decision = player.peek(last, np.zeros_like(truncated))
                frames.append(
                    self._frames(team, truncated, arena.times, last, decision, None, terminated)
                )
        return frames

    def measures(self, world: int) -> Measures:
        """Of a world's latest episode, so far."""
        return self.tally.read(world) | self.arena.worlds[world].score(0)

    def _frames(
        self,
        team: int,
        worlds: np.ndarray,
        times: np.ndarray,
        agents: Agents,
        decision: Decision,
        rewards: np.ndarray | None,
        terminated: np.ndarray,
    ) -> Frames:
        return Frames(
            views=agents.views,
            positions=agents.positions,
            ids=agents.ids,
            weights=decision.weights,
            heads=decision.heads,
            actions=decision.actions,
            rewards=np.zeros(len(agents.ids), np.float32) if rewards is None else rewards,
            sizes=agents.sizes[worlds],
            episodes=self._episodes[team, worlds],
            times=times[worlds],
            acted=np.full(worlds.sum(), rewards is not None),
            terminated=terminated[worlds],
        )
