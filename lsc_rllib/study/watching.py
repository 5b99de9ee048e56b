"""Recording an episode, to be drawn."""

from pathlib import Path
from typing import Any

import numpy as np

from lsc_rllib.files import drafting
from lsc_rllib.networks.team_network import Wiring
from lsc_rllib.report.scenes import Scene
from lsc_rllib.structure.chain import Chain
from lsc_rllib.structure.clusters import Clusters
from lsc_rllib.structure.links import AllPairs, Links
from lsc_rllib.study.match import Match, Source

MOST_STEPS = 2000  # A GIF is put together in memory.
_MOST_LINKS = 3000  # More would be one blot, so an even sample of them is drawn.


def watch(
    team: Source, out: str | Path, seed: int = 0, *, steps: int = 400, fps: float = 5, **game: Any
) -> int:
    """Film one greedy episode, or its first `steps`, as a .gif or .mp4; give the steps shown.

    `game` takes `env` and the arguments that follow it in `evaluate`.
    """
    from lsc_rllib.report import film  # Matplotlib would slow every worker's start.

    out = Path(out).expanduser()
    write = film.writer_for(out)
    if not (1 <= steps <= MOST_STEPS and 0.1 <= fps <= 50):
        raise ValueError(
            f"steps must be 1 to {MOST_STEPS} and fps 0.1 to 50, not {steps} and {fps}."
        )
    match = Match(team, 1, seed, **game)
    scenes = record(match, steps)
    title = f"{match.team.origin.method} on {match.env}"
    title += f" against {match.opponent}" if match.opponent else ""
    out.parent.mkdir(parents=True, exist_ok=True)
    with drafting(out) as draft:
        write(film.frames(scenes, title, match.team.network.architecture), draft, fps)
    return len(scenes)


def record(match: Match, steps: int) -> list[Scene]:
    (world,), scenes = match.arena.worlds, list[Scene]()
    if not world.dimensions:
        raise ValueError("A picture needs positions: infos[agent]['position'], or position_fn.")
    while not match.over and len(scenes) < steps:
        teams = {name: _flat(world.observe(i).positions) for i, name in enumerate(world.teams)}
        own, landmarks = teams.pop(match.side), world.landmarks()
        decision = match.step().decision
        wiring, heads = decision.wiring, decision.leaders
        messages = int(wiring.load().sum()) if wiring else 0
        links = _links(wiring)
        scenes.append(Scene(own, decision.weights, heads, *links, messages, teams, landmarks))
    return scenes


def _flat(positions: np.ndarray) -> np.ndarray:
    return np.pad(positions[:, :2], [(0, 0), (0, max(0, 2 - positions.shape[1]))])


def _links(wiring: Wiring | None) -> tuple[np.ndarray, np.ndarray]:
    """[E, 2] agents that talk, and [K, 2] heads that do."""
    none = np.zeros((0, 2), int)
    match wiring:
        case None:
            return none, none
        case Clusters():
            members = np.column_stack([wiring.up.senders, wiring.heads[wiring.up.receivers]])
            return _distinct(members), wiring.heads[_pairs(wiring.across)]
        case Chain():
            groups = [wave.agents[_pairs(wave.links)] for wave in wiring.waves]
            return _distinct(np.concatenate([none, *groups])), none
    return _pairs(wiring.links), none


def _pairs(links: Links | AllPairs) -> np.ndarray:
    if isinstance(links, AllPairs) and links.num_groups == 1:
        n = len(links.groups)
        if n * (n - 1) > 2 * _MOST_LINKS:  # Never listed in full.
            return _distinct(np.random.default_rng(0).integers(n, size=(_MOST_LINKS, 2)))
    return _distinct(np.column_stack(links.listed()[:2]))


def _distinct(pairs: np.ndarray) -> np.ndarray:
    pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)
    return pairs[:: len(pairs) // _MOST_LINKS + 1]
