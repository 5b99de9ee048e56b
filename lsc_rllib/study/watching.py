"""Recording an episode, to be drawn."""

from pathlib import Path
from typing import Any

import numpy as np

from lsc_rllib.files import drafting
from lsc_rllib.report.scenes import Scene
from lsc_rllib.structure.graph import Round
from lsc_rllib.structure.links import AllPairs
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
    worlds, scenes, one = match.envs.worlds, list[Scene](), np.ones(1, bool)
    if not worlds.dimensions:
        raise ValueError("A picture needs positions: infos[agent]['position'], or position_fn.")
    while not match.over and len(scenes) < steps:
        teams = {
            name: _flat(worlds.observe(i, one).positions) for i, name in enumerate(worlds.teams)
        }
        own, landmarks = teams.pop(match.side), worlds.landmarks(0)
        decision = match.step().decision
        graph, links = (
            decision.graph,
            np.concatenate([np.zeros((0, 2), int), *map(_pairs, decision.graph.rounds)]),
        )
        links = np.unique(np.sort(links), axis=0)
        between_heads = np.isin(links, graph.heads).all(axis=1)
        kinds = (
            each[:: len(each) // _MOST_LINKS + 1]
            for each in (links[~between_heads], links[between_heads])
        )
        messages = int(graph.load(len(own)).sum())
        scenes.append(
            Scene(
                own,
                decision.weights,
                graph.heads,
                next(kinds),
                next(kinds),
                messages,
                teams,
                landmarks,
            )
        )
    return scenes


def _flat(positions: np.ndarray) -> np.ndarray:
    return np.pad(positions[:, :2], [(0, 0), (0, max(0, 2 - positions.shape[1]))])


def _pairs(round: Round) -> np.ndarray:
    n = len(round.senders)
    if (
        isinstance(round.links, AllPairs)
        and round.links.num_groups == 1
        and n * (n - 1) > 2 * _MOST_LINKS
    ):
        drawn = round.senders[np.random.default_rng(0).integers(n, size=(_MOST_LINKS, 2))]
        return drawn[drawn[:, 0] != drawn[:, 1]]  # Too many to list.
    return round.pairs()
