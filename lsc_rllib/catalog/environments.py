"""Environments and opponents by name."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lsc_rllib.catalog.teams import FIGHTERS, SHIPPED, load_team
from lsc_rllib.envs import battle, junction, prey
from lsc_rllib.envs.beacon import Beacon, BeaconOptions
from lsc_rllib.envs.loop import Loop
from lsc_rllib.envs.parallel import ScenarioEnv
from lsc_rllib.envs.scripted import Chaser, Pool, Random
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.spread import Spread, SpreadOptions
from lsc_rllib.envs.stock import STOCK_GAMES, StockGame, stock_options
from lsc_rllib.envs.world import Opponent, Opponents, Scenario
from lsc_rllib.options import look_up, unknown

OPPONENTS = {
    "random": "picks any action",
    "chaser": "scripted: runs at the nearest enemy and hits the weakest",
    **FIGHTERS,
}
_KEY = "env_config key"
_LENGTHS = {  # Of a run, by default.
    "junction": {"easy": 400_000, "medium": 1_200_000, "hard": 5_000_000},
    "prey": {"easy": 2_000_000, "medium": 3_200_000, "hard": 3_000_000},
}


def _opponent(name: str | Path, map_size: int, spaces: Spaces) -> Callable[[], Opponent]:
    if name in ("random", "chaser"):
        battle.STOCK.spaces.check_same(spaces, f"The opponent {name}", "blue")
        return Random if name == "random" else partial(Chaser, map_size)
    if name not in OPPONENTS and not Path(name).expanduser().exists():
        raise unknown("opponent or team path", str(name), OPPONENTS)
    team = load_team(name)
    team.check_fits(spaces, "an opponent")
    return team.opponent


def _against(scenario: Scenario, named: Opponents, size: int, spaces: Spaces) -> Scenario:
    if named is None:
        return scenario
    if not (names := named if isinstance(named, tuple) else (named,)):
        raise ValueError("A pool of opponents needs at least one. For none, set opponent=None.")
    first, *others = makers = [_opponent(name, size, spaces) for name in names]
    make_opponent = partial(Pool, makers) if others else first
    return replace(
        scenario, make_opponent=make_opponent, opponent_name=" or ".join(map(str, names))
    )


def _battle(red: battle.Fighter, opponent: str, name: str, config: Mapping[str, Any]) -> Scenario:
    options = battle.BattleOptions.parse({"opponent": opponent, **config}, _KEY)
    map_size, starts = options.layout()
    worlds = partial(Loop, partial(battle.Battle, red, map_size, starts, options.side))
    scenario = Scenario(name, worlds, options.max_steps, symmetric=red == battle.STOCK)
    return _against(scenario, options.opponent, map_size, battle.STOCK.spaces)


def _stock(name: str, config: Mapping[str, Any]) -> Scenario:
    options = dict(stock_options(name).parse(config, _KEY))
    opponent = options.pop("opponent", None)
    worlds = partial(Loop, partial(StockGame.make, name, **options))
    scenario = Scenario(name, worlds, options["max_cycles"], symmetric=STOCK_GAMES[name].duel)
    if opponent is None:
        return scenario
    return _against(scenario, opponent, options["map_size"], worlds(1).teams["blue"])


def _beacon(name: str, config: Mapping[str, Any]) -> Scenario:
    options = BeaconOptions.parse(config, _KEY)
    return Scenario(name, partial(Beacon, options), options.max_steps)


def _junction(name: str, config: Mapping[str, Any]) -> Scenario:
    level = junction.LevelOptions.parse(config, _KEY).level
    rules = junction.LEVELS[level]
    return Scenario(
        name, partial(junction.Junction, rules), rules.steps, length=_LENGTHS[name][level]
    )


def _prey(name: str, config: Mapping[str, Any]) -> Scenario:
    level = junction.LevelOptions.parse(config, _KEY).level
    rules = prey.LEVELS[level]
    return Scenario(name, partial(prey.Prey, rules), rules.steps, length=_LENGTHS[name][level])


def _spread(name: str, config: Mapping[str, Any]) -> Scenario:
    options = SpreadOptions.parse(config, _KEY)
    return Scenario(name, partial(Spread, options), options.max_steps, length=1_000_000)


class Environment(NamedTuple):
    summary: str
    build: Callable[[str, Mapping[str, Any]], Scenario]


ENVIRONMENTS = {
    "battle_large_perception": Environment(
        "64 frail, slow agents that see 6 cells far, against `standard`",
        partial(_battle, battle.LARGE_PERCEPTION, "standard"),
    ),
    "battle_small_perception": Environment(
        "64 agents that see 3 cells far and hit softly, against `strong`",
        partial(_battle, battle.SMALL_PERCEPTION, "strong"),
    ),
    "battle_stock": Environment(
        "64 stock fighters against `strong`; opponents are trained here",
        partial(_battle, battle.STOCK, "strong"),
    ),
    "beacon": Environment("64 agents walk to a target that few of them see", _beacon),
    "junction": Environment("Traffic Junction: cars that see nothing must not collide", _junction),
    "prey": Environment("Predator-Prey: all must reach a prey that few can see", _prey),
    "spread": Environment("mpe2's simple_spread: cover the landmarks", _spread),
    **{name: Environment(f"MAgent2: {row.summary}", _stock) for name, row in STOCK_GAMES.items()},
}


def make_scenario(name: str, config: Mapping[str, Any]) -> Scenario:
    return replace(look_up("environment", name, ENVIRONMENTS).build(name, config), task=name)


def make_env(name: str, /, **env_config: Any) -> ScenarioEnv:
    """A PettingZoo parallel environment; docs/environments.md lists the names and options."""
    return ScenarioEnv(make_scenario(name, env_config))


def with_files(opponent: Any, change: Callable[[Any], Any]) -> Any:
    """An `opponent` option, with `change` made to each in it that is a path and not a name."""
    if isinstance(opponent, list | tuple):
        return [with_files(member, change) for member in opponent]
    is_file = isinstance(opponent, str | Path) and opponent not in (*OPPONENTS, *SHIPPED)
    return change(opponent) if is_file else opponent


def anchor_paths(env_config: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """`env_config` with opponents' paths made absolute, so that they hold in any process."""

    def anchored(given: str | Path) -> str | Path:
        return str(path) if (path := folder / Path(given).expanduser()).exists() else given

    return {
        key: with_files(value, anchored) if key == "opponent" else value
        for key, value in env_config.items()
    }
