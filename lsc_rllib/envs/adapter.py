"""From whatever a user's code makes to a `Scenario`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import numpy as np

from lsc_rllib.envs.batched import Batched
from lsc_rllib.envs.copies import Copies
from lsc_rllib.envs.faces import as_parallel
from lsc_rllib.envs.games import Games
from lsc_rllib.envs.loop import Loop
from lsc_rllib.envs.parallel import ScenarioEnv
from lsc_rllib.envs.roster import Reading, Roster
from lsc_rllib.envs.simulators import Vmas, is_mpe2, is_vmas, mpe2_position, vmas_position
from lsc_rllib.envs.stock import STOCK_GAMES, StockGame, is_stock
from lsc_rllib.envs.world import Scenario

Unwrap = Callable[[Any], Any]


def adapt(
    name: str, make: Callable[[int], Any], reading: Reading, unwrap: Unwrap = lambda env: env
) -> Scenario:
    """`make` takes a copy's index. `unwrap` deals with interfaces that this layer cannot name."""
    copies = Copies(name, make)
    try:
        env = unwrap(*copies.open(1))
        if is_vmas(env) or hasattr(env, "reset_worlds"):
            return _batched(name, copies, reading)
        scenario = _looped(name, copies, reading, lambda env: as_parallel(unwrap(env)))
    except BaseException:
        copies.close()
        raise
    if not scenario.copies:
        copies.close()
    return scenario


def is_patched(env: Any) -> bool:
    return any(callable(getattr(type(env), key, None)) for key in vars(env))


def _batched(name: str, copies: Copies, reading: Reading) -> Scenario:
    def simulator() -> Any:
        (env,) = copies.open(1)
        return Vmas(env) if is_vmas(env) else env

    env = simulator()
    seen, infos = env.reset_worlds(np.arange(env.num_envs), 0)
    finder = vmas_position if isinstance(env, Vmas) else None
    roster = Roster.of(env, seen, infos, reading, finder, env.num_envs)
    return Scenario(
        name, lambda n: Batched(roster, simulator(), n), inf, copies=copies, batch=env.num_envs
    )


def _looped(name: str, copies: Copies, reading: Reading, face: Unwrap) -> Scenario:
    """A game of ours or of MAgent2's takes the fast path, if nobody has changed it."""
    env, known = face(*copies.open(1)), dict[str, Any]()
    if isinstance(inner := env.unwrapped, ScenarioEnv):
        known = {"task": inner.scenario.task, "symmetric": inner.scenario.symmetric}
    elif is_stock(inner):
        known = {"task": (task := inner.metadata["name"]), "symmetric": STOCK_GAMES[task].duel}
    if known.get("task"):  # Its names are known to be its sides.
        reading = reading._replace(teams=reading.teams or "by_name")
    if reading == Reading(teams="by_name") and not is_patched(env):
        if type(env) is ScenarioEnv:
            return env.scenario
        if is_stock(env):
            loop = partial(Loop, lambda: StockGame(face(copies.make(0))))
            return Scenario(name, loop, env.max_cycles, **known)

    seen, infos = env.reset(seed=0)
    if not (env.agents and getattr(env, "possible_agents", None)):
        raise ValueError("The environment needs possible_agents, and agents after a reset.")
    for blind in (agent for agent in env.agents if agent not in seen):
        raise ValueError(f"Living agent {blind!r} has no observation.")
    seen = {agent: seen[agent] for agent in env.agents}
    roster = Roster.of(env, seen, infos, reading, mpe2_position if is_mpe2(env) else None)
    scenario = Scenario(name, lambda n: Games(roster, [*map(face, copies.open(n))]), inf, **known)
    return replace(scenario, copies=copies)
