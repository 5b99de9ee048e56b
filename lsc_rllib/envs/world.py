"""The array interface between environments and everything above them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np

from lsc_rllib.envs.spaces import Spaces

Names = dict[str, Sequence[Hashable]]  # Of all the agents that each team may have.


class Agents(NamedTuple):
    """The N living agents of a batch of B teams, packed row after row, in the team's order."""

    views: np.ndarray  # [N, width]; see Spaces.
    positions: np.ndarray  # [N, dimensions]; a world without positions has 0 dimensions.
    ids: np.ndarray  # [N] index in the team, kept for life.
    sizes: np.ndarray  # [B] living agents in each row.

    @property
    def rows(self) -> np.ndarray:
        """[N] the batch row of each agent."""
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def only(self, rows: np.ndarray) -> Agents:
        """The same batch, empty outside `rows` [B] bool."""
        kept = rows.repeat(self.sizes)
        return Agents(self.views[kept], self.positions[kept], self.ids[kept], self.sizes * rows)

    @classmethod
    def one_row(cls, views: np.ndarray, positions: np.ndarray, ids: np.ndarray) -> Self:
        return cls(views, positions, ids, np.array([len(ids)]))

    @classmethod
    def nobody(cls, spaces: Spaces, dimensions: int = 2) -> Self:
        views = np.zeros((0, spaces.width), spaces.dtype)
        return cls.one_row(views, np.zeros((0, dimensions), np.int8), np.zeros(0, np.int32))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Late(NamedTuple):
    """A reward for an agent that did not act in this step."""

    team: int
    id: int  # -1 if it has yet to act.
    time: int  # Of its last action.
    reward: float


class Step(NamedTuple):
    rewards: list[np.ndarray]  # For each team, of everyone who acted.
    terminated: bool = False
    truncated: bool = False  # By a time limit of the world's own.
    late: Sequence[Late] = ()
    # For each team that has agents whose time is up while the game goes on: it, with them.
    parting: Sequence[tuple[int, Agents]] = ()


@cache
def numbered(team: str, size: int) -> tuple[str, ...]:
    return tuple(f"{team}_{index}" for index in range(size))


@lru_cache(2**16, typed=True)
def name_order(name: Hashable) -> tuple[int, str]:
    """A team's order, which settles ties in the election: red_2 comes before red_10."""
    return len(str(name)), str(name)


class World(Protocol):
    """One game's rules. Teams are numbered in the order of `teams`."""

    teams: dict[str, Spaces]
    names: Names
    dimensions: int

    def reset(self, rng: np.random.Generator) -> None:
        """Start an episode that draws all its randomness from `rng`."""

    def living(self, team: int) -> int: ...

    def observe(self, team: int) -> Agents: ...

    def step(self, actions: Sequence[np.ndarray]) -> Step:
        """Take each team's valid actions."""

    def idle(self, team: int) -> int | None:
        """The action that does nothing, if it is known."""

    def score(self, team: int) -> dict[str, float]:
        """The game's own measures of the episode so far."""

    def landmarks(self) -> dict[str, np.ndarray]:
        """For pictures: [n, dimensions] where each kind of thing that is not an agent is."""


# Acts for a team in several worlds: (agents, [B] "this episode is new", rng) -> [N] actions.
Opponent = Callable[[Agents, np.ndarray, np.random.Generator], np.ndarray]
Opponents = str | Path | tuple[str | Path, ...] | None  # As a user names one, or a pool of them.


@dataclass(frozen=True)
class Scenario:
    """All that is needed to set up any number of like worlds."""

    name: str
    make_world: Callable[[], World]
    max_steps: float
    make_opponent: Callable[[], Opponent] | None = None  # Plays the last team.
    opponent_name: str | None = None
    symmetric: bool = False  # The teams have the same task, so one network plays all by default.
    task: str | None = None  # The built-in environment inside, whose defaults apply.

    def open_teams(self, world: World) -> dict[str, Spaces]:
        """Those that the opponent does not play."""
        return dict(list(world.teams.items())[: -1 if self.make_opponent else None])
