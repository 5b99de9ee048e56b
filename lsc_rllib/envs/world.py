"""The array interface between environments and everything above them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from lsc_rllib.envs.copies import Copies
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

    @property
    def keys(self) -> np.ndarray:
        """[N] the same for an agent in every step, and no other's in the batch."""
        return self.rows << 32 | self.ids

    def take(self, kept: np.ndarray) -> Agents:
        """The same batch, with only the agents in `kept` [N] bool."""
        sizes = np.bincount(self.rows[kept], minlength=len(self.sizes))
        return Agents(self.views[kept], self.positions[kept], self.ids[kept], sizes)

    @classmethod
    def one_row(cls, views: np.ndarray, positions: np.ndarray, ids: np.ndarray) -> Self:
        return cls(views, positions, ids, np.array([len(ids)]))

    @classmethod
    def everyone(cls, views: np.ndarray, positions: np.ndarray, wanted: np.ndarray) -> Self:
        """From [wanted worlds, n, ...] arrays."""
        worlds, n, width = views.shape
        ids = np.tile(np.arange(n, dtype=np.int32), worlds)
        places = positions.reshape(worlds * n, positions.shape[2])
        return cls(views.reshape(-1, width), places, ids, n * wanted)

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
    id: int
    time: int  # Of its last action, or -1 if it has yet to act.
    reward: float
    world: int = 0


class Step(NamedTuple):
    """Of one world, or with [B] flags of several."""

    rewards: list[np.ndarray]  # For each team, of everyone who acted.
    terminated: Any = False  # The game is over.
    truncated: Any = False  # The game is not over, but time is.
    late: Sequence[Late] = ()
    # For each team that has agents whose time is up while the game goes on: it, with them.
    parting: Mapping[int, Agents] = {}


@cache
def numbered(team: str, size: int) -> tuple[str, ...]:
    return tuple(f"{team}_{index}" for index in range(size))


@lru_cache(2**16, typed=True)
def name_order(name: Hashable) -> tuple[int, str]:
    """A team's order, which settles ties in the election: red_2 comes before red_10."""
    return len(str(name)), str(name)


class Worlds(Protocol):
    """B worlds of one game behind one `reset` and one `step`. Teams are numbered as in `teams`."""

    teams: dict[str, Spaces]
    names: Names
    dimensions: int
    finds_positions: bool = False  # Whether it takes them from a simulator that gives none.

    def reset(self, world: int, rng: np.random.Generator) -> None:
        """Start an episode there that draws all its randomness from `rng`."""

    def living(self, team: int) -> np.ndarray:
        """[B] agents in each world."""

    def observe(self, team: int, wanted: np.ndarray) -> Agents:
        """A row for each world, which is empty unless it is `wanted` [B] bool."""

    def step(self, actions: Sequence[np.ndarray], running: np.ndarray) -> Step:
        """Take each team's valid actions in the `running` [B] worlds, packed as its agents are."""

    def states(self, wanted: np.ndarray) -> np.ndarray:
        """[wanted worlds, S] all there is to know, for mixers. S is 0 if the game does not tell."""
        return np.zeros((wanted.sum(), 0), np.float32)

    def head_costs(self, team: int, wanted: np.ndarray) -> np.ndarray:
        """[N] what each agent pays if it is a head in this step, if its `Spaces` has such costs."""
        return np.zeros(self.living(team) @ wanted, np.float32)

    def idle(self, team: int) -> int | None:
        """The action that does nothing, if it is known."""
        return None

    def score(self, world: int, team: int) -> dict[str, float]:
        """The game's own measures of the episode so far."""
        return {}

    def landmarks(self, world: int) -> dict[str, np.ndarray]:
        """For pictures: [n, dimensions] where each kind of thing that is not an agent is."""
        return {}

    def infos(self, world: int) -> Mapping[Hashable, Any]:
        """Each agent's latest, as the user's environment gave it."""
        return {}

    def picture(self) -> np.ndarray | None:
        """The first world as the environment draws it, if it does."""
        return None


# Acts for a team in several worlds: (agents, [B] "this episode is new", rng) -> [N] actions.
Opponent = Callable[[Agents, np.ndarray, np.random.Generator], np.ndarray]
Opponents = str | Path | tuple[str | Path, ...] | None  # As a user names one, or a pool of them.


@dataclass(frozen=True)
class Scenario:
    """All that is needed to set up any number of like worlds."""

    name: str
    make_worlds: Callable[[int], Worlds]  # So many.
    max_steps: float
    make_opponent: Callable[[], Opponent] | None = None  # Plays the last team.
    opponent_name: str | None = None
    symmetric: bool = False  # The teams have the same task, so one network plays all by default.
    task: str | None = None  # The built-in environment inside, whose defaults apply.
    length: int | None = None  # Steps that it takes to learn, if that is known.
    copies: Copies | None = None  # The user's environments, which all its `Worlds` share.
    batch: int | None = None  # The worlds in a user's batched simulator.

    def close(self) -> None:
        if self.copies:
            self.copies.close()

    def open_teams(self, worlds: Worlds) -> dict[str, Spaces]:
        """Those that the opponent does not play."""
        return dict(list(worlds.teams.items())[: -1 if self.make_opponent else None])
