"""Who plays in a user's environment, what they see and do, and where they are."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from lsc_rllib.envs.sides import TeamFn, Teams, line_up
from lsc_rllib.envs.spaces import COST_KEY, MASK_KEY, RADIO_KEY, Spaces, kind_of
from lsc_rllib.envs.world import Names

PositionFn = Callable[[Any, Any, Any], Any]  # (env, agent, observation) -> coordinates


class Reading(NamedTuple):
    """How the user wants their environment read."""

    position_fn: PositionFn | None = None
    teams: Teams | TeamFn = None
    info_measures: Sequence[str] = ()


class Roster(NamedTuple):
    names: Names
    teams: dict[str, Spaces]
    dimensions: int
    position_fn: PositionFn | None  # None for those in the infos.
    finds_positions: bool
    info_measures: Sequence[str]

    @classmethod
    def of(
        cls,
        env: Any,
        seen: Mapping[Any, Any],
        infos: Mapping[Any, Any],
        reading: Reading,
        finder: PositionFn | None,
        worlds: int = 1,
    ) -> Self:
        """From a reset, since only infos tell of positions and masks. `finder` is a last resort."""
        first = next(iter(seen))
        given, position_fn = infos.get(first, {}).get("position"), reading.position_fn
        finds = bool(finder and not position_fn and given is None)
        if position_fn := finder if finds else position_fn:
            given = position_fn(env, first, seen[first])
        masked, radios, costs = (
            any(key in infos.get(agent, ()) for agent in seen)
            for key in (MASK_KEY, RADIO_KEY, COST_KEY)
        )
        names, declared = line_up(env.possible_agents, reading.teams), not callable(reading.teams)
        told = {"radios": radios, "head_costs": costs}
        teams = {
            team: _spaces(env, each, masked, declared).model_copy(update=told)
            for team, each in names.items()
        }
        dimensions = 0 if given is None else np.asarray(given).size // worlds
        return cls(names, teams, dimensions, position_fn, finds, reading.info_measures)

    def places(self, positions: Any, agents: Sequence[Hashable]) -> np.ndarray:
        """[N, dimensions], checked."""
        return _numbers("has position", positions, agents, self.dimensions, np.float64)


def rewards_of(paid: Any, agents: Sequence[Hashable]) -> np.ndarray:
    return _numbers("got the reward", paid, agents, 1, np.float32)[:, 0]


def costs_of(costs: Any, agents: Sequence[Hashable]) -> np.ndarray:
    return _numbers(f"has the {COST_KEY}", costs, agents, 1, np.float32)[:, 0]


def _numbers(verb: str, values: Any, agents: Sequence[Hashable], size: int, dtype: Any) -> Any:
    """[N, size] from each agent's. They are looked at one by one only if that fails."""
    if (array := _finite(values, (len(agents), size), dtype)) is not None:
        return array
    rows = [_finite(value, (size,), dtype) for value in values]
    for agent, value, row in zip(agents, values, rows, strict=True):
        if row is None:
            wanted = f"{size} finite numbers" if size > 1 else "a finite number"
            raise ValueError(f"Agent {agent!r} {verb} {value}, which is not {wanted}.")
    return np.array(rows)


def _finite(values: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray | None:
    try:
        array = np.array(values, dtype).reshape(shape)
    except TypeError, ValueError:
        return None
    return array if np.isfinite(array).all() else None


def _spaces(env: Any, agents: Sequence[Hashable], masked: bool, declared: bool) -> Spaces:
    """In a team that `teams` has `declared`, names of different kinds are roles."""
    each = {}
    for agent in agents:
        spaces = env.observation_space(agent), env.action_space(agent)
        try:
            each[agent] = Spaces.of(*spaces, masked)
        except ValueError as error:
            raise ValueError(f"Agent {agent!r}: {error}") from None
    alike = len({*each.values()}) == 1 and not (declared and len({*map(kind_of, agents)}) > 1)
    return each[agents[0]] if alike else Spaces.of_roles(each)
