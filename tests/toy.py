"""An outside environment with everything that one may have."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

VECTOR = spaces.Box(-1, 1, (3,))
IMAGE = spaces.Box(0, 255, (40, 24, 3), np.uint8)
NESTED = spaces.Dict(
    cue=spaces.Discrete(3, start=5),
    picture=spaces.Box(0, 255, (6, 6), np.uint8),
    pair=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]),
    action_mask=spaces.MultiBinary(3),
)


class Toy(ParallelEnv):
    """Six steps. cat_0 dies after two; cat_1 joins after three; cat_2 stays; cat_3 never comes.

    dog_0 is there for the first step and again for the last two. Actions are 1 to 3, and an agent
    is paid its action. With a mask, action 3 is forbidden.
    """

    metadata = {"name": "toy"}  # noqa: RUF012
    possible_agents = ("cat_0", "cat_1", "cat_2", "cat_3", "dog_0")

    def __init__(self, space=VECTOR, dimensions=3, info_masks=False, spoil=None, actions=None):
        self._spaces = {"cat": space, "dog": spaces.Box(-1, 1, (2,))}
        self._dimensions, self._info_masks, self._spoil = dimensions, info_masks, spoil
        self._actions = actions or spaces.Discrete(3, start=1)

    def observation_space(self, agent):
        return self._spaces[agent[:3]]

    def action_space(self, agent):
        return self._actions

    def reset(self, seed=None, options=None):
        for space in self._spaces.values():
            space.seed(seed)
        self._time, self.agents = 0, ["cat_2", "cat_0", "dog_0"]
        return self._observe(self.agents)

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        for agent, action in actions.items():
            masked = self._info_masks or self.observation_space(agent) is NESTED
            assert action in ((1, 2) if masked else (1, 2, 3))
        self._time += 1
        everyone = self.agents + {3: ["cat_1"], 4: ["dog_0"]}.get(self._time, [])
        dying = {1: "dog_0", 2: "cat_0"}.get(self._time)
        terminated = {agent: agent == dying for agent in everyone}
        truncated = dict.fromkeys(everyone, self._time == 6)
        self.agents = [a for a in everyone if not (terminated[a] or truncated[a])]
        rewards = dict.fromkeys(actions, np.nan) if self._spoil == "reward" else actions
        observations, infos = self._observe(everyone)
        return observations, rewards, terminated, truncated, infos

    def _observe(self, agents):
        observations = {agent: self.observation_space(agent).sample() for agent in agents}
        infos = {agent: {} for agent in agents}
        for agent, observation in observations.items():
            if self._dimensions and not (self._spoil == "position" and self._time):
                infos[agent]["position"] = [int(agent[-1])] * self._dimensions
            if self._info_masks:
                infos[agent]["action_mask"] = [1, 1, 0]
            if isinstance(observation, dict):
                observation["action_mask"] = np.array([1, 1, 0])
            if self._spoil == "observation" and self._time:
                observation[0] = np.nan
        return observations, infos


class Guess(ParallelEnv):
    """Each agent is paid 1 for repeating the bit that it sees, `length` times."""

    metadata = {"name": "guess"}  # noqa: RUF012

    def __init__(self, names=("a", "b", "c"), length=6, **options):
        self.possible_agents, self.length, self.options = [*names], length, options

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.rng, self.time, self.agents = np.random.default_rng(seed), 0, [*self.possible_agents]
        return self.look(self.agents)

    def look(self, agents):
        self.bits = {agent: int(self.rng.integers(2)) for agent in agents}
        seen = {agent: np.float32([bit]) for agent, bit in self.bits.items()}
        return seen, {agent: {"position": (index, 0)} for index, agent in enumerate(agents)}

    def pay(self, actions):
        return {agent: float(action == self.bits[agent]) for agent, action in actions.items()}

    def ends(self, agent):
        """Whether it is terminated, and whether truncated."""
        return self.time == self.length, False

    def step(self, actions):
        self.time += 1
        rewards, flags = self.pay(actions), {agent: self.ends(agent) for agent in actions}
        self.agents = [agent for agent in actions if not any(flags[agent])]
        seen, infos = self.look([*actions])
        ended, cut = ({agent: pair[i] for agent, pair in flags.items()} for i in (0, 1))
        return seen, rewards, ended, cut, infos
