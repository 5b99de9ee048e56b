"""Team steps as learning gets them."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from lsc_rllib.envs.world import Agents
from lsc_rllib.networks.memory import Past
from lsc_rllib.networks.team_network import Inputs, TeamNetwork
from lsc_rllib.structure.graph import NOBODY
from lsc_rllib.structure.links import find, spans


class Steps(NamedTuple):
    """B steps of N agents in all. The columns are those of `Frames`."""

    agents: Agents
    heads: np.ndarray
    weights: np.ndarray
    actions: np.ndarray
    context: np.ndarray
    episodes: np.ndarray  # [B]
    times: np.ndarray  # [B]
    history: Steps | None = None  # Under a delay: steps among which are those that led to these.

    def inputs(self, network: TeamNetwork, rng: np.random.Generator) -> Inputs:
        arch, steps, earlier = network.architecture, self, None
        if delay := arch.channel.delay:
            steps = self._with_history(arch.lookback, delay)
            earlier = steps.shifted(-delay)
        inputs = network.replayed(steps.agents, steps.heads, rng, earlier)
        if arch.remembered:
            previous = steps.shifted(-1) if arch.memory else NOBODY
            inputs = inputs._replace(past=Past(steps.context[:, : arch.remembered], previous))
        return inputs._replace(wanted=len(self.heads)) if delay else inputs

    def states(self, network: TeamNetwork) -> np.ndarray:
        return self.context[:, network.architecture.remembered :]

    def shifted(self, steps: int, teams: bool = False) -> np.ndarray:
        """For each agent, or team, its index so many steps later; -1 if that is not here."""
        keys = self._keys
        if not teams:
            keys = keys.repeat(self.agents.sizes) + (self.agents.ids.astype(np.int64) << 32)
        return find(keys + steps, keys)

    def members(self, rows: np.ndarray) -> np.ndarray:
        """The indices of these rows' agents."""
        sizes = self.agents.sizes
        return spans((sizes.cumsum() - sizes)[rows], sizes[rows])

    def take(self, rows: np.ndarray) -> Steps:
        own = self.members(rows)
        return self._of(rows, lambda column: column.take(own, 0))

    def split(self, count: int) -> Iterator[Steps]:
        """Into so many stretches, which share its memory."""
        rows = np.arange(count + 1) * len(self.times) // count
        firsts = np.append(0, self.agents.sizes.cumsum())[rows]
        for stretch, own in zip(pairwise(rows), pairwise(firsts), strict=True):
            yield self._of(slice(*stretch), itemgetter(slice(*own)))

    def joined(self, other: Steps) -> Steps:
        columns = map(np.concatenate, zip(self[1:-1], other[1:-1], strict=True))
        return Steps._make([Agents.join([self.agents, other.agents]), *columns, None])

    def _of(self, rows: np.ndarray | slice, own: Callable[[np.ndarray], np.ndarray]) -> Steps:
        """`own` gives those rows' agents from a column."""
        agents = Agents._make([*map(own, self.agents[:-1]), self.agents.sizes[rows]])
        columns = map(own, (self.heads, self.weights, self.actions, self.context))
        return Steps._make([agents, *columns, self.episodes[rows], self.times[rows], self.history])

    @property
    def _keys(self) -> np.ndarray:
        return self.episodes * 0x2545F4914F6CDD1D + self.times

    def _with_history(self, lookback: int, delay: int) -> Steps:
        """These, and after them the others whose messages reach them."""
        if self.history is None:
            return self
        wanted = np.setdiff1d(
            self._keys[:, None] - np.arange(delay, lookback + 1, delay), self._keys
        )
        rows = find(wanted, self.history._keys)
        return self.joined(self.history.take(rows[rows >= 0]))
