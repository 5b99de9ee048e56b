"""Who is on whose side."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from lsc_rllib.envs.spaces import kind_of
from lsc_rllib.envs.world import Names, name_order

TeamFn = Callable[[Any], str]  # agent -> its team's name
Teams = str | Mapping[str, Sequence[Any]] | None  # The `teams` setting.
_EVIDENCE = 32  # Steps with rewards. Two agents' coin flips cancel that often once in 4 billion.


def check_teams(teams: Any) -> Teams:
    """As plain data."""
    if teams in (None, "one", "by_name"):
        return teams
    lists = isinstance(teams, Mapping) and all(
        isinstance(team, str) and isinstance(names, list | tuple | set | range) and names
        for team, names in teams.items()
    )
    if not (lists and teams):
        raise ValueError(
            f"teams must be 'one', 'by_name' or a list of agents for each team, not {teams!r}."
        )
    return {team: sorted(names, key=name_order) for team, names in teams.items()}


def line_up(agents: Sequence[Hashable], teams: Teams | TeamFn) -> Names:
    rosters: dict[str, list[Hashable]] = {}
    if isinstance(teams, Mapping):
        rosters = _listed(agents, teams)
    else:
        team_of = teams if callable(teams) else kind_of
        for agent in agents:
            rosters.setdefault(str(team_of(agent)), []).append(agent)
    if teams is None:
        _check_one_kind(agents, len(rosters))
    if teams == "one" and len(rosters) > 1:
        rosters = {"agent": [*agents]}
    return {team: sorted(names, key=name_order) for team, names in rosters.items()}


class Rivalry:
    """Watches a team that nobody declared, until its rewards fail to cancel."""

    def __init__(self, name: str) -> None:
        self.cleared, self._name, self._cancelled = False, name, 0

    def see(self, rewards: np.ndarray, sizes: np.ndarray) -> None:
        rows = np.arange(len(sizes)).repeat(sizes)
        totals, paid = np.bincount(rows, rewards), np.bincount(rows, np.abs(rewards))
        self.cleared |= bool((np.abs(totals) > 1e-5 * paid).any())
        self._cancelled += int(np.count_nonzero(paid))
        if self._cancelled >= _EVIDENCE and not self.cleared:
            raise ValueError(
                f"The rewards in {self._name} always cancel, so its agents look like rivals. "
                "Set teams to a list of agents for each side, as in "
                "{'left': ['player_0'], 'right': ['player_1']}, or to 'one' if they are a team."
            )


def _check_one_kind(agents: Sequence[Hashable], prefixes: int) -> None:
    matches = (re.fullmatch(r"(.*?\D)[-_. ]?\d+", str(agent)) for agent in agents)
    kinds = {match[1] if match else "agent": a for a, match in zip(agents, matches, strict=True)}
    if len(kinds) > 1 or prefixes > 1:
        rivals = "'by_name' or to " * (prefixes > 1) + "a list of agents for each team"
        raise ValueError(
            f"Agents such as {', '.join(map(repr, [*kinds.values()][:4]))} may be roles in one "
            f"team, or rivals. Set teams to 'one' if they work together, or else to {rivals}."
        )


def _listed(agents: Sequence[Hashable], teams: Mapping[str, Sequence[Any]]) -> dict[str, list]:
    left = dict.fromkeys(agents)
    for name in (name for names in teams.values() for name in names):
        if name not in left:
            cause = "twice" if name in agents else "though the environment has no such agent"
            raise ValueError(f"teams names {name!r} {cause}.")
        del left[name]
    for name in left:
        raise ValueError(f"teams gives agent {name!r} no team.")
    return {team: [*names] for team, names in teams.items()}
