"""One run of a study: train, test, and keep the result."""

import csv
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from traceback import format_exc
from typing import Any

import numpy as np

from lsc_rllib.catalog.teams import companions, find_team, load_team
from lsc_rllib.learning.measures import summarise
from lsc_rllib.plugin.config import LSCConfig
from lsc_rllib.plugin.creators import is_built_in
from lsc_rllib.report.results import Result
from lsc_rllib.settings import nested
from lsc_rllib.study.fingerprint import check_unchanged
from lsc_rllib.study.grid import Job
from lsc_rllib.study.match import Match
from lsc_rllib.study.plan import plan_run
from lsc_rllib.study.pooling import together
from lsc_rllib.study.training import PROGRESS_FILE, STEPS, train
from lsc_rllib.team import Team

_CURVES, _POINTS = ("return", "kills", "deaths", "win_rate", "success_rate"), 40


def run(job: Job, study: Path, report: Callable[[int], None]) -> None:
    """It saves its own results, which so outlive the process that started it."""
    folder, waiting = study / "runs" / job.training.name, [*job.results]
    try:
        check_unchanged(job.modules)
        plan = plan_run(job.asked, None, resume=False)
        algo = plan.config.build_algo()
        try:
            train(algo, plan.steps, folder, resume=True, report=report)
            trained = [*algo.objectives]
        finally:
            algo.stop()
        for result in job.results:
            match, frozen = _match(result, algo.config, trained, folder)
            with closing(match):
                traffic = _play(match, partial(report, plan.steps))
            teams = [side for side in match.played_by if side not in frozen]
            found = _outcome(match, teams, frozen, is_built_in(algo.config.env))
            found |= traffic | _curves(folder, teams, _sizes(match, teams))
            Result(**dict(result) | found).save(study)
            waiting.remove(result)
        (folder / "error.txt").unlink(missing_ok=True)
    except Exception as error:  # Users' environments raise anything, and the other runs go on.
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "error.txt").write_text(format_exc(), "utf-8")
        for result in waiting:
            result.model_copy(update={"error": f"{type(error).__name__}: {error}"}).save(study)


def _match(
    result: Result, config: LSCConfig, trained: Collection[str], folder: Path
) -> tuple[Match, dict[str, str]]:
    """The test, and by side the policies in it that were not trained."""
    parts, asked = config.parts(), nested(result.settings)
    team, channel = load_team(folder, None, **parts), asked.get("test_channel", {})
    others: dict[str, Team] = {}
    for policy in companions(find_team(folder)):  # A side goes to another policy, if one played it.
        player = load_team(folder, policy, **parts)
        player = player.with_channel(**channel) if policy in trained else player
        others |= dict.fromkeys(player.origin.plays, player)
    for own in team.origin.plays[:1]:
        del others[own]
    game = config.env, config.env_config, others, config.position_fn, config.team_fn
    match = Match(team, asked["episodes"], result.seed, *game, channel, asked.get("knock_out"))
    policies = {side: player.origin.policy for side, player in others.items()}
    return match, {side: policy for side, policy in policies.items() if policy not in trained}


def _play(match: Match, report: Callable[[], None]) -> dict[str, Any]:
    """To the end, counting the first team's clusters and messages."""
    (size,) = _sizes(match, [match.side])
    traffic: Counter[tuple[int, int]] = Counter()
    while not match.over:
        report()  # It raises if the study is to stop.
        turn = match.step()
        agents, decision = turn.agents, turn.decision
        if decision.election:
            teams, whole = len(agents.sizes), agents.sizes == size
            counts = (
                np.bincount(agents.rows, each, teams)[whole].astype(int).tolist()
                for each in (
                    np.bincount(decision.graph.heads, minlength=len(agents.ids)),
                    decision.graph.load(len(agents.ids)),
                )
            )
            traffic.update(zip(*counts, strict=True))
    return {"traffic": sorted((*key, steps) for key, steps in traffic.items()), "team_size": size}


def _outcome(
    match: Match, teams: Sequence[str], frozen: dict[str, str], built_in: bool
) -> dict[str, Any]:
    sizes, by_team = _sizes(match, teams), [match.played_by[team] for team in teams]
    episodes = [together(each, sizes) for each in zip(*by_team, strict=True)]
    measures = summarise(episodes, [*episodes[0]])
    # Every built-in game with several sides is a contest, and only a duel has kills.
    rivals = len(teams) > 1 and not frozen and (built_in or "kills" in measures)
    if "kills" in measures and not rivals:
        measures["margin"] = measures["kills"] - measures["deaths"]
    against = ", ".join(f"{side}={policy}" for side, policy in frozen.items())
    return {
        "opponent": match.envs.scenario.opponent_name or against or None,
        "teams": teams,
        "rivals": rivals,
        "measures": {name: _kept(value) for name, value in measures.items()},
    }


def _sizes(match: Match, teams: Sequence[str]) -> list[int]:
    return [len(match.envs.worlds.names[team]) for team in teams]


def _curves(folder: Path, teams: Sequence[str], sizes: Sequence[int]) -> dict[str, Any]:
    with (folder / PROGRESS_FILE).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    parts = np.array_split(np.array(rows), min(len(rows), _POINTS))
    names = [name for name in _CURVES if name in rows[0]]
    prefixes = [f"teams/{team}/" for team in teams] if len(teams) > 1 else [""]

    def point(part: np.ndarray) -> dict[str, float]:
        def mean(column: str) -> float:
            return float(np.mean([float(row[column]) for row in part]))

        return together([{name: mean(each + name) for name in names} for each in prefixes], sizes)

    points = [*map(point, parts)]
    return {
        "seconds": round(float(rows[-1]["time_total_s"]), 1),
        "curve_steps": [int(part[-1][STEPS]) for part in parts],
        "curves": {name: [_kept(each[name]) for each in points] for name in names},
    }


def _kept(value: Any) -> float | None:
    return None if np.isnan(value) else float(f"{value:.7g}")
