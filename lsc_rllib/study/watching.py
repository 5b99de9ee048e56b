"""Recording an episode, to be drawn."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from warnings import warn

import numpy as np

from lsc_rllib.envs.world import Agents
from lsc_rllib.files import drafting
from lsc_rllib.report.scenes import Scene
from lsc_rllib.structure.graph import Round
from lsc_rllib.structure.links import AllPairs
from lsc_rllib.study.match import Match, Source

MOST_STEPS = 2000  # A GIF is put together in memory.
_MOST_LINKS = 3000  # More would be one blot, so an even sample of them is drawn.


def watch(
    team: Source,
    out: str | Path,
    seed: int = 0,
    *,
    steps: int = 400,
    fps: float = 5,
    render: bool = True,
    **game: Any,
) -> int:
    """Film one greedy episode, or its first `steps`, as a .gif or .mp4; give the steps shown.

    With `render`, an environment that can draw itself does. `game` takes `env` and the arguments
    that follow it in `evaluate`.
    """
    from lsc_rllib.report import film  # Matplotlib would slow every worker's start.

    out = Path(out).expanduser()
    write = film.writer_for(out)
    if not (1 <= steps <= MOST_STEPS and 0.1 <= fps <= 50):
        raise ValueError(
            f"steps must be 1 to {MOST_STEPS} and fps 0.1 to 50, not {steps} and {fps}."
        )
    with closing(Match(team, 1, seed, **game)) as match:
        if render and (first := _picture(match)) is not None:
            frames = film.fitted(_pictures(match, first, steps))
        else:
            title = f"{match.team.origin.method} on {match.env}"
            title += f" against {match.opponent}" if match.opponent else ""
            ranges = bool(match.envs.worlds.dimensions)
            frames = film.frames(
                record(match, steps), title, match.team.network.architecture, ranges
            )
        out.parent.mkdir(parents=True, exist_ok=True)
        with drafting(out) as draft:
            write(frames, draft, fps)
    return int(match.envs.times[0])


def _picture(match: Match) -> np.ndarray | None:
    try:
        return match.envs.worlds.picture()
    except Exception as error:  # Many need a display.
        warn(f"The environment cannot draw itself here, so LSC does: {error!r}", stacklevel=1)
        return None


def _pictures(match: Match, first: np.ndarray, steps: int) -> Iterator[Any]:
    """One before each step."""
    for step in range(steps):
        if not match.over:
            yield match.envs.worlds.picture() if step else first
            match.step()


def record(match: Match, steps: int) -> list[Scene]:
    worlds, scenes, one = match.envs.worlds, list[Scene](), np.ones(1, bool)
    while not match.over and len(scenes) < steps:
        teams = {
            name: _flat(worlds.observe(index, one), len(agents), 1 + index / 4)
            for index, (name, agents) in enumerate(worlds.names.items())
        }
        own, landmarks = teams.pop(match.side), worlds.landmarks(0)
        decision = match.step().decision
        graph = decision.graph
        links = np.concatenate([np.zeros((0, 2), int), *map(_pairs, graph.rounds)])
        links = np.unique(np.sort(links), axis=0)
        between_heads = np.isin(links, graph.heads).all(axis=1)
        kinds = (
            each[:: len(each) // _MOST_LINKS + 1]
            for each in (links[~between_heads], links[between_heads])
        )
        messages = int(graph.load(len(own)).sum())
        scene = own, decision.weights, graph.heads, next(kinds), next(kinds), messages
        scenes.append(Scene(*scene, teams, landmarks))
    return scenes


def _flat(agents: Agents, seats: int, radius: float) -> np.ndarray:
    """[N, 2]. Agents with no positions sit round a circle."""
    if not (positions := agents.positions).shape[1]:
        angles = 2 * np.pi * agents.ids / seats
        return radius * np.column_stack([np.sin(angles), np.cos(angles)])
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
