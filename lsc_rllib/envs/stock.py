"""MAgent2's own six environments: its rules and maps, without its per-agent wrapper."""

from collections import Counter
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple, Self

from pydantic import Field, PositiveInt, create_model

from lsc_rllib.envs.engine import GridGame, Side
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Opponents
from lsc_rllib.options import Options


class Stock(NamedTuple):
    summary: str
    map_sizes: tuple[int, int] | None  # Larger ones have more walls than the engine survives.
    scale: int | None  # Where health makes it lossless.
    duel: bool = False


STOCK_GAMES = {
    "battle_v4": Stock("81 against 81", (12, 1000), 200, duel=True),
    "battlefield_v5": Stock("12 against 12, among walls", (46, 1000), 200, duel=True),
    "combined_arms_v6": Stock("melee and ranged fighters on each side", (16, 1000), None),
    "adversarial_pursuit_v4": Stock("25 predators tag 50 prey", (9, 500), 200),
    "gather_v5": Stock("495 agents compete for food", None, 200),
    "tiger_deer_v4": Stock("20 tigers hunt 101 deer, in pairs", (10, 450), None),
}


def stock_module(name: str) -> ModuleType:
    stem = name.rpartition("_")[0]
    return import_module(f"magent2.environments.{stem}.{stem}")


@cache
def stock_options(name: str) -> type[Options]:
    """The arguments of its `parallel_env`, with their defaults."""
    module = stock_module(name)
    rules = getattr(module, "default_reward_args", None) or module.default_env_args
    fields: dict[str, Any] = {
        "max_cycles": (PositiveInt, module.max_cycles_default),
        "minimap_mode": (bool, False),
        "extra_features": (bool, False),
        **{key: (float, value) for key, value in rules.items()},
    }
    if sizes := STOCK_GAMES[name].map_sizes:
        fields["map_size"] = (int, Field(module.default_map_size, ge=sizes[0], le=sizes[1]))
    if STOCK_GAMES[name].duel:
        fields |= {"opponent": (Opponents, None), "side": (Side, "left")}
    return create_model(name, __base__=Options, **fields)


def is_stock(env: Any) -> bool:
    name = (getattr(env, "metadata", None) or {}).get("name")
    return name in STOCK_GAMES and type(env) is stock_module(name)._parallel_env


class StockGame(GridGame):
    """Takes over a stock parallel environment, and gives the very same observations."""

    def __init__(self, env: Any, side: Side = "left") -> None:
        game, teams = STOCK_GAMES[env.metadata["name"]], {}
        sizes = Counter(agent.rpartition("_")[0] for agent in env.possible_agents)
        if len(sizes) < len(env.handles):
            raise ValueError(f"map_size={env.map_size} leaves a team with no agents.")
        for team, handle in zip(sizes, env.handles, strict=True):
            shape = env.observation_space(f"{team}_0").shape
            tiled = shape[2] - env.env.get_view_space(handle)[2]
            scale = None if tiled else game.scale
            teams[team] = Spaces(
                shape=shape,
                actions=int(env.action_space(f"{team}_0").n),
                low=0 if scale else None,
                high=1 if scale else None,
                round_view=shape[0] % 2 == 1 and not env.minimap_mode,
                scale=scale,
                tiled=tiled,
            )
        super().__init__(env.env, env.handles, teams, [*sizes.values()], game.duel, side)
        env.observation_spaces = env._zero_obs = {}  # Three images for each agent, never used.
        self._env = env

    @classmethod
    def make(cls, name: str, side: Side = "left", **options: Any) -> Self:
        return cls(stock_module(name).parallel_env(**options), side)

    def place(self, swapped: bool) -> None:
        self._env.handles = self._handles[:: -1 if swapped else 1]
        self._env.generate_map()


def magent_positions(env: Any) -> dict[str, tuple[int, int]]:
    """Where the living agents of a stock MAgent2 parallel environment are, for `Team.act`."""
    env = env.unwrapped
    return {
        env.possible_agents[id]: (x, y)
        for handle in env.handles
        for id, (x, y) in zip(
            env.env.get_agent_id(handle), env.env.get_pos(handle).tolist(), strict=True
        )
    }
