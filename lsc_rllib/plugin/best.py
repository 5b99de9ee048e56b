"""A run's best team so far, chosen by greedy episodes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from math import inf, isnan
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import scipy

from lsc_rllib.catalog.teams import companions, team_files
from lsc_rllib.envs.vector import VectorEnv
from lsc_rllib.files import write_together
from lsc_rllib.learning.rollout import Rollout
from lsc_rllib.team import FILE_NAME, Team

FOLDER = "best"
_SHARE = 0.005  # Of a run's steps, for one test; and four times that of its time, for all.
_DOUBT = 1.5  # Standard errors by which another must lead the last team.
_EPISODES, _ENDLESS = (4, 32), 1000
Teams = dict[str, Team]  # By policy, the first trained one first.


class Verdict(NamedTuple):
    measure: str
    best: float
    last: float
    steps: int  # That the best team had trained for.


class Best:
    """Tests are dear, so the candidates are the stored best, the last, and the peak of training."""

    def __init__(self, algo: Any) -> None:
        self.verdict: Verdict | None = None
        self._algo, self._start, self._spent = algo, monotonic(), 0.0
        self._before: tuple[int, dict[str, Any]] | None = None
        self._peak: tuple[int, dict[str, Any]] | None = None
        self._top, self._length, self._tested = -inf, np.nan, False

    @property
    def affordable(self) -> bool:
        return self._spent <= 4 * _SHARE * (monotonic() - self._start)

    def note(self, result: Mapping[str, Any]) -> None:
        """An iteration's episodes were begun with the weights of the one before."""
        if (score := _score(result)) > self._top and self._before:
            self._peak, self._top = self._before, score
        self._before = self._algo.steps, self._algo.env_runner.get_weights([*self._algo.objectives])
        self._length = result["steps"]

    def keep(self, run: Path, test: bool = True, sound: bool = True, mid_run: bool = False) -> None:
        """Update `run`/best. With no `test`, only see to it that there is one."""
        algo, folder, start = self._algo, run / FOLDER, monotonic()
        last, stored = algo.get_teams(), (folder / FILE_NAME).exists()
        candidates = [last] if sound and algo.is_sound() else []
        if mid_run and algo.env_runner.env.scenario.copies:
            # A test would end training's episodes, at a time that no seed repeats.
            test, stored = False, stored and self._tested
            candidates = [{id: self._as_at_peak(id) for id in last}] if self._peak else candidates
        self._tested |= test and stored
        if test and stored:
            files = companions(folder / FILE_NAME).items()
            held = {id: Team.load(file, last[id].network.parts) for id, file in files if id in last}
            candidates.append(last | held)
        if test and self._peak:
            candidates.append({id: self._as_at_peak(id) for id in last})
        if not candidates or (stored and not test):
            return
        best = candidates[0]
        if len(candidates) > 1:
            with algo.may_stop():
                played = [self._play(each, candidates[0]) for each in candidates]
            scores = np.array([[*map(_score, episodes)] for episodes in played])
            leads = scores - scores[0]
            winner = int(np.argmax(leads.mean(axis=1) - _DOUBT * scipy.stats.sem(leads, axis=1)))
            best, measure = candidates[winner], "margin" if "kills" in played[0][0] else "return"
            steps = next(iter(best.values())).origin.steps
            self.verdict = Verdict(measure, scores[winner].mean(), scores[0].mean(), steps)
        folder.mkdir(exist_ok=True)
        write_together(folder, team_files(best))
        if test:
            self._peak, self._top = None, -inf
        self._spent += monotonic() - start

    def _as_at_peak(self, id: str) -> Team:
        assert self._peak
        team, (steps, weights) = self._algo.get_team(id), self._peak
        for name, tensor in team.network.state_dict().items() if id in weights else ():
            tensor.copy_(tensor.new_tensor(weights[id][f"network.{name}"]))
        return Team(team.network, team.origin.model_copy(update={"steps": steps}))

    def _play(self, teams: Teams, last: Teams) -> list[Counter[str]]:
        """Each episode's measures, summed over the trained sides. A duel is against the last."""
        algo, scenario = self._algo, self._algo.env_runner.env.scenario
        length = _ENDLESS if isnan(self._length) else self._length
        episodes = int(np.clip(_SHARE * algo.steps / length, *_EPISODES))
        scenario = replace(scenario, max_steps=min(scenario.max_steps, max(_ENDLESS, 4 * length)))
        algo.env_runner.lend_worlds()
        worlds = min(episodes, algo.config.num_envs_per_env_runner)
        envs = VectorEnv(scenario, worlds, np.random.default_rng(algo.config.seed))
        policies = [_player(side, spaces, teams) for side, spaces in envs.teams.items()]
        counted = [index for index, id in enumerate(policies) if algo.env_runner.trains(id)] or [0]
        counted = counted[:1] if scenario.symmetric else counted
        players = {
            side: (teams if index in counted else last)[id].step
            for index, (side, id) in enumerate(zip(envs.teams, policies, strict=True))
        }
        rollout = Rollout(envs, players.__getitem__, [*players], episodes)
        begun = dict[int, Counter[str]]()
        played = list[Counter[str]]()  # In the order of their starts, which pairs them.
        while (new := rollout.restart()) or envs.running.any():
            begun |= {world: Counter[str]() for world in new}
            played += [begun[world] for world in new]
            rollout.step()
            for world, team in product(rollout.ended, counted):
                begun[world].update(rollout.measures(world, team))
        return played


def _player(side: str, spaces: Any, teams: Teams) -> str:
    fitting = [id for id, team in teams.items() if team.spaces == spaces]
    return next((id for id in fitting if side in teams[id].origin.plays), fitting[0])


def _score(measures: Mapping[str, float]) -> float:
    """Enemies heal, so in a battle the return grows when a fight is dragged out."""
    return measures["kills"] - measures["deaths"] if "kills" in measures else measures["return"]
