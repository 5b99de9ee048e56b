"""The paper's battles: red against stock blue fighters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isqrt

import numpy as np
from pydantic import Field, PositiveInt

from lsc_rllib.envs.discs import disc
from lsc_rllib.envs.engine import GridGame, Side, gridworld
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Opponents
from lsc_rllib.options import Options

# Offsets (x, y) of the last eight actions, which attack; those before them move within a disc.
ATTACKS = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y])


@dataclass(frozen=True)
class Fighter:
    """Table 3's properties and the rewards. The defaults are stock `battle_v4`'s."""

    hp: float = 10
    speed: int = 2
    damage: float = 2
    recovery: float = 0.1
    view: int = 6
    step_reward: float = -0.005
    attack_reward: float = -0.1  # For every attack; a hit or a kill adds its own reward.
    hit_reward: float = 0.2
    kill_reward: float = 5
    death_reward: float = -0.1

    @property
    def spaces(self) -> Spaces:
        side = 2 * self.view + 1
        actions = len(disc(self.speed)) + len(ATTACKS)
        # Health moves in hundredths of its maximum, so 200 is a lossless scale and 255 is not.
        return Spaces(
            shape=(side, side, 5), actions=actions, low=0, high=1, round_view=True, scale=200
        )


STOCK = Fighter()
SMALL_PERCEPTION = replace(STOCK, damage=1, view=3)
LARGE_PERCEPTION = Fighter(
    hp=4,
    speed=1,
    damage=1,
    recovery=0.2,
    step_reward=0,
    attack_reward=-0.01,
    hit_reward=5.01,
    kill_reward=5.01,
    death_reward=-2,
)


class BattleOptions(Options):
    map_size: int | None = Field(None, ge=12, le=1000)
    team_size: int | None = Field(None, ge=1, le=40_000)
    max_steps: PositiveInt = 400
    opponent: Opponents
    side: Side = "left"

    def layout(self) -> tuple[int, list[np.ndarray]]:
        """The map's size, and both teams' cells: squares of every second cell, as in stock."""
        side = isqrt(self.team_size - 1) + 1 if self.team_size else (self.map_size or 40) // 5
        size = self.map_size or max(40, 5 * side)
        y = np.arange(0, 2 * side, 2) + (size - 2 * side) // 2
        squares = []
        for left in (size // 2 - 3 - 2 * side, size // 2 + 3):
            x = np.arange(0, 2 * side, 2) + left
            cells = np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1).reshape(-1, 2)
            squares.append(cells[((cells > 0) & (cells < size - 1)).all(axis=1)])
        room = min(map(len, squares))
        count = self.team_size or room
        if count > room:
            raise ValueError(
                f"team_size={count} does not fit on map_size={size}. "
                "Leave map_size out to get one that fits."
            )
        return size, [squares[0][-count:], squares[1][:count]]


class Battle(GridGame):
    """Ends when either team is wiped out."""

    def __init__(
        self, red: Fighter, map_size: int, starts: Sequence[np.ndarray], side: Side = "left"
    ) -> None:
        grid = gridworld.GridWorld(_rules([red, STOCK], map_size))
        teams = {"red": red.spaces, "blue": STOCK.spaces}
        super().__init__(grid, grid.get_handles(), teams, [*map(len, starts)], duel=True, side=side)
        self._starts = starts

    def place(self, swapped: bool) -> None:
        for handle, cells in zip(self._handles, self._starts[:: -1 if swapped else 1], strict=True):
            self._grid.add_agents(handle, method="custom", pos=cells)


def _rules(fighters: Sequence[Fighter], map_size: int) -> gridworld.Config:
    config = gridworld.Config()
    config.set({"map_width": map_size, "map_height": map_size})
    anyone = []
    for team, fighter in enumerate(fighters):
        properties = {
            "width": 1,
            "length": 1,
            "hp": fighter.hp,
            "speed": fighter.speed,
            "damage": fighter.damage,
            "step_recover": fighter.recovery,
            "view_range": gridworld.CircleRange(fighter.view),
            "attack_range": gridworld.CircleRange(1.5),
            "step_reward": fighter.step_reward,
            "attack_penalty": fighter.attack_reward,
            "dead_penalty": fighter.death_reward,
            "kill_reward": fighters[1 - team].kill_reward,  # The engine reads it off the victim.
        }
        group = config.add_group(config.register_agent_type(f"team{team}", properties))
        anyone.append(gridworld.AgentSymbol(group, "any"))
    for team, fighter in enumerate(fighters):
        hit = gridworld.Event(anyone[team], "attack", anyone[1 - team])
        config.add_reward_rule(hit, receiver=anyone[team], value=fighter.hit_reward)
    return config
