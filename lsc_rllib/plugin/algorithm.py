"""LSC as an RLlib algorithm: the paper's Algorithm 1."""

import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy, deepcopy
from functools import partial
from math import nan
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.evaluation.metrics import RolloutMetrics, summarize_episodes
from ray.rllib.policy.sample_batch import DEFAULT_POLICY_ID
from ray.rllib.utils import metrics
from ray.tune import PlacementGroupFactory

from lsc_rllib.catalog.methods import METHODS
from lsc_rllib.learning import measures
from lsc_rllib.learning.frames import Frames
from lsc_rllib.plugin import checkpoints, resources, workers
from lsc_rllib.plugin.config import LSCConfig
from lsc_rllib.plugin.envs import TeamEnv, create_env, is_registered
from lsc_rllib.plugin.learner import Learner
from lsc_rllib.plugin.local_ray import ensure_ray
from lsc_rllib.plugin.policy import LSCPolicy
from lsc_rllib.plugin.restorable import Restorable
from lsc_rllib.plugin.worker import LockstepWorker
from lsc_rllib.team import FILE_NAME, Origin, Team

# Results, environment steps, agent steps, batches.
_Evaluation = tuple[dict[str, Any], int, int, list[Any]]
_PROBE_SECONDS = 5


class LSC(Restorable):
    """Learned structured communication, trained by two DQN losses."""

    config: LSCConfig

    @classmethod
    def get_default_config(cls) -> LSCConfig:
        return LSCConfig()

    @classmethod
    def get_default_policy_class(cls, config: LSCConfig) -> type[LSCPolicy]:
        return LSCPolicy

    @classmethod
    def default_resource_request(cls, config: Mapping[str, Any]) -> PlacementGroupFactory:
        """RLlib's, and replay's memory, so that Tune starts no more trials than fit."""
        settings = cls.get_default_config().update_from_dict(config)
        learner, *runners = super().default_resource_request(config).bundles
        bundles = [learner | {"memory": settings.replay_bytes}, *runners]
        request = PlacementGroupFactory(bundles, settings.placement_strategy)
        resources.check_request(request.required_resources)
        return request

    def setup(self, config: LSCConfig) -> None:
        config, recipe = self.config, self.config.recipe()
        resources.check_learner(recipe.replay_bytes, 0 if config._fake_gpus else config.num_gpus)
        torch.set_num_threads(int(np.clip(config.num_cpus_for_main_process, 1, os.cpu_count())))
        env = TeamEnv(self.env_creator, config.env_config)
        needed = recipe.train_batch_size * env.team_size * env.spaces.view_bytes
        if recipe.replay_bytes < needed:
            raise ValueError(
                f"replay_bytes={recipe.replay_bytes} cannot hold one batch ({needed} bytes)."
            )
        architecture = recipe.architecture(METHODS[config.method].topology, env.spaces)
        # Workers and restored policies build their model from this alone.
        options = {"architecture": architecture.model_dump()}
        config["model"] = config.model | {"custom_model_config": options}
        self.measure_names = [*measures.NAMES, *env.score_names]

        ensure_ray()
        resources.check_request(config.runner_resources())
        super().setup(config)
        workers.check_started(self.env_runner_group)
        workers.check_started(self.eval_env_runner_group)
        self.learners = {DEFAULT_POLICY_ID: Learner(self.get_policy())}
        self.env_runner.stream("replay")
        self._next_probe = 0.0
        self.env_runner_group.sync_weights()

    def training_step(self) -> dict[str, Any]:
        learner, counters = self.learners[DEFAULT_POLICY_ID], self._counters

        with self._timers[metrics.SAMPLE_TIMER]:
            batches = workers.sample(self.env_runner_group, self.config.sample_timeout_s)
        for batch in batches:
            frames = Frames(**batch)
            learner.take(frames, batch.count)
            counters[metrics.NUM_ENV_STEPS_SAMPLED] += batch.count
            counters[metrics.NUM_AGENT_STEPS_SAMPLED] += frames.agent_steps

        with self._timers[metrics.LEARN_ON_BATCH_TIMER]:
            team_steps, agent_steps = learner.learn(self.env_runner.stream("replay"))
        counters[metrics.NUM_ENV_STEPS_TRAINED] += team_steps
        counters[metrics.NUM_AGENT_STEPS_TRAINED] += agent_steps

        self.env_runner.set_global_vars({"timestep": self.steps})
        return {DEFAULT_POLICY_ID: {"learner_stats": learner.stats}}

    def step(self) -> dict[str, Any]:
        result = super().step()
        self.env_runner_group.sync_weights(global_vars={"timestep": self.steps})
        summary = self._summarise(result[metrics.ENV_RUNNER_RESULTS])
        return result | summary | {"episode_reward_mean": summary["return"]}  # For Tune's table.

    def restore_env_runners(self, env_runner_group: EnvRunnerGroup) -> list[int]:
        if env_runner_group is self.env_runner_group:
            if monotonic() < self._next_probe:  # Each look for a lost worker waits for it.
                return []
            self._next_probe = monotonic() + _PROBE_SECONDS
        return super().restore_env_runners(env_runner_group)

    @property
    def steps(self) -> int:
        """Environment steps sampled in the run's lifetime."""
        return self._counters[metrics.NUM_ENV_STEPS_SAMPLED]

    def get_team(self) -> Team:
        """A copy of the team as it is now, which needs no Ray."""
        origin = Origin(
            env=str(self.config.env),
            env_config=self.config.env_config,
            method=self.config.method,
            steps=self.steps,
            seed=self.config.seed,
        )
        return Team(deepcopy(self.get_policy().model.network).cpu(), origin)

    def __getstate__(self) -> dict[str, Any]:
        state, with_replay = super().__getstate__(), self.config.store_buffer_in_checkpoints
        return state | {
            # Under Tune our class is one that Ray made, which would be pickled as bytecode.
            "algorithm_class": getattr(self, "__ray_actor_class__", type(self)),
            "counters": copy(self._counters),
            "lsc": {
                "policies": state["worker"]["policy_states"],
                "learners": {id: each.get_state(with_replay) for id, each in self.learners.items()},
                "episodes": [episode._asdict() for episode in self._episode_history],
                "time_total": self._time_total,
            },
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        ours = checkpoints.upgrade(state)["lsc"]
        worker = state["worker"] | {"policy_states": ours["policies"]}
        super().__setstate__(state | {"worker": worker, "counters": copy(state["counters"])})
        self.learners = {id: Learner(each.policy) for id, each in self.learners.items()}
        for id, saved in ours["learners"].items():
            self.learners[id].set_state(saved)
        self._episode_history = [RolloutMetrics(**episode) for episode in ours["episodes"]]
        self._time_total = ours["time_total"]

    def _fill_checkpoint(self, folder: Path) -> None:
        super()._fill_checkpoint(folder)
        (folder / FILE_NAME).write_bytes(self.get_team().to_bytes())

    def cleanup(self) -> None:
        # tune.run saves no checkpoint unless asked, and what was learned would be lost.
        if (storage := self._storage) and self.iteration:
            path = f"{storage.trial_fs_path}/{FILE_NAME}"
            with storage.storage_filesystem.open_output_stream(f"{path}.part") as file:
                file.write(self.get_team().to_bytes())
            storage.storage_filesystem.move(f"{path}.part", path)
        super().cleanup()

    @staticmethod
    def _get_env_id_and_creator(env: Any, config: LSCConfig) -> tuple[str, Callable[[Any], Any]]:
        # After ray.shutdown() the registry is empty until Ray starts again, which comes later.
        if isinstance(env, str) and not is_registered(env):
            return env, partial(create_env, env)
        return Algorithm._get_env_id_and_creator(env, config)

    # RLlib's own evaluation favours short episodes and miscounts remote ones.

    def _evaluate_on_local_env_runner(self, env_runner: LockstepWorker) -> _Evaluation:
        env_runner.set_global_vars({"timestep": self.steps})
        return self._report([env_runner.play(self.config.evaluation_duration)])

    def _evaluate_with_fixed_duration(self) -> _Evaluation:
        group = self.eval_env_runner_group
        group.local_env_runner.set_global_vars({"timestep": self.steps})
        return self._report(workers.play(group, self.config.evaluation_duration))

    def _report(self, plays: Sequence[tuple[list[RolloutMetrics], int]]) -> _Evaluation:
        episodes = [episode for played, _ in plays for episode in played]
        keep = self.config.keep_per_episode_custom_metrics
        results = summarize_episodes(episodes, keep_custom_metrics=keep)
        results |= self._summarise(results)
        return results, results["episodes_timesteps_total"], sum(steps for _, steps in plays), []

    def _summarise(self, results: Mapping[str, Any]) -> measures.Measures:
        """Our measures, over the same episodes as RLlib's `results`."""
        custom = results["custom_metrics"]
        means = {
            name: float(np.mean(custom.get(name, custom.get(f"{name}_mean", nan))))
            for name in self.measure_names
        }
        return measures.summarise([means], self.measure_names)
