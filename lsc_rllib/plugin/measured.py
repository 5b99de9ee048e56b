"""Our measures in RLlib's results, and evaluation that plays exactly what is asked."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import isnan, nan
from typing import Any
from unittest.mock import patch

import numpy as np
from ray.rllib.algorithms import algorithm
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.evaluation.metrics import RolloutMetrics, summarize_episodes
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS

from lsc_rllib.learning.measures import PER_STEP, Measures, summarise
from lsc_rllib.plugin import workers
from lsc_rllib.plugin.worker import LockstepWorker

# Results, environment steps, agent steps, batches.
_Evaluation = tuple[dict[str, Any], int, int, list[Any]]


class Measured(Algorithm):
    """RLlib's own evaluation favours short episodes and miscounts remote ones."""

    sampling: workers.Sampling

    @property
    def measure_names(self) -> list[str]:
        return self.env_runner.env.measure_names

    def step(self) -> dict[str, Any]:
        with patch.object(algorithm, "summarize_episodes", _summarised):
            result = super().step()
        summary = _measures(result[ENV_RUNNER_RESULTS], self.env_runner)
        if isnan(summary["return"]):  # No episode has ended, but these need no whole one.
            summary |= summarise(self.sampling.under_way(), PER_STEP)
        return result | summary | {"episode_reward_mean": summary["return"]}  # For Tune's table.

    @classmethod
    def _should_create_evaluation_env_runners(cls, eval_config: Any) -> bool:
        """RLlib would ignore evaluation_config unless there is an interval."""
        return super()._should_create_evaluation_env_runners(eval_config) or eval_config._differs

    def _evaluate_on_local_env_runner(self, env_runner: LockstepWorker) -> _Evaluation:
        env_runner.set_global_vars({"timestep": self.env_runner.global_vars["timestep"]})
        return _report([env_runner.play(self.config.evaluation_duration)], env_runner)

    def _evaluate_with_fixed_duration(self) -> _Evaluation:
        group, local = self.eval_env_runner_group, self.eval_env_runner
        local.set_global_vars({"timestep": self.env_runner.global_vars["timestep"]})
        return _report(workers.play(group, self.config.evaluation_duration), local)


def _report(
    plays: Sequence[tuple[list[RolloutMetrics], int]], worker: LockstepWorker
) -> _Evaluation:
    episodes = [episode for played, _ in plays for episode in played]
    keep = worker.config.keep_per_episode_custom_metrics
    results = _summarised(episodes, episodes, keep)
    results |= _measures(results, worker)
    return results, results["episodes_timesteps_total"], sum(steps for _, steps in plays), []


def _summarised(
    episodes: list[RolloutMetrics], new: list[RolloutMetrics], keep: bool
) -> dict[str, Any]:
    """RLlib's summary. It tests each figure for NaN alone, which takes a sixth of a fast run."""
    if keep:
        return summarize_episodes(episodes, new, keep)
    columns, custom = defaultdict(list), {}
    for name, value in (pair for each in episodes for pair in each.custom_metrics.items()):
        columns[name].append(value)
    for name, column in columns.items():
        values = np.asarray(column).reshape(len(column), -1)
        known = values[~np.isnan(values).any(1)]
        for kind in ("mean", "min", "max"):
            custom[f"{name}_{kind}"] = getattr(known, kind)() if known.size else nan
    rest = summarize_episodes([each._replace(custom_metrics={}) for each in episodes], new)
    return rest | {"custom_metrics": custom}


def _measures(results: Mapping[str, Any], worker: LockstepWorker) -> dict[str, Any]:
    """Over the same episodes as RLlib's `results`."""
    custom, names = results["custom_metrics"], worker.env.measure_names

    def of(prefix: str) -> Measures:
        found = {n: custom.get(prefix + n, custom.get(f"{prefix}{n}_mean", nan)) for n in names}
        return summarise([{name: float(np.mean(each)) for name, each in found.items()}], names)

    teams = {team: of(f"{team}/") for team in worker.env.teams}
    return {**of(""), **({"teams": teams} if len(teams) > 1 else {})}
