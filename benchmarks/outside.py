"""Public tasks as a user would bring them. Foraging needs `pip install lbforaging`."""

import gymnasium
import mpe2  # noqa: F401 (It registers its environments.)
import pettingzoo
from pettingzoo.utils import BaseParallelWrapper


class Foraging(pettingzoo.ParallelEnv):
    """Level-Based Foraging, whose own interface has a tuple of agents."""

    metadata = {"name": "foraging"}  # noqa: RUF012

    def __init__(self, id="Foraging-8x8-2p-2f-coop-v3"):
        self.game = gymnasium.make(f"lbforaging:{id}", disable_env_checker=True).unwrapped
        self.possible_agents = [f"player_{i}" for i in range(self.game.n_agents)]

    def observation_space(self, agent):
        return self.game.observation_space[0]

    def action_space(self, agent):
        return self.game.action_space[0]

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents
        return self.named(self.game.reset(seed=seed)[0]), self.infos()

    def step(self, actions):
        seen, rewards, ended, cut, _ = self.game.step([actions[agent] for agent in self.agents])
        flags = [dict.fromkeys(self.agents, bool(flag)) for flag in (ended, cut)]
        self.agents = [] if ended or cut else self.agents
        return self.named(seen), self.named(rewards), *flags, self.infos()

    def named(self, values):
        return dict(zip(self.possible_agents, values, strict=True))

    def infos(self):
        return self.named({"position": player.position} for player in self.game.players)


class Muted(BaseParallelWrapper):
    """mpe2's speaker and listener, where the speaker always says the same word."""

    def __init__(self):
        super().__init__(pettingzoo.make("parallel", "mpe/simple_speaker_listener-v4"))

    def step(self, actions):
        return super().step(actions | {"speaker_0": 0})
