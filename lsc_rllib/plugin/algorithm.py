"""LSC as an RLlib algorithm: the paper's Algorithm 1."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.evaluation.metrics import RolloutMetrics, summarize_episodes
from ray.rllib.execution.rollout_ops import synchronous_parallel_sample
from ray.rllib.policy.sample_batch import DEFAULT_POLICY_ID
from ray.rllib.utils import metrics

from lsc_rllib.catalog.methods import METHODS
from lsc_rllib.learning import measures
from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.replay import Replay
from lsc_rllib.plugin.config import LSCConfig
from lsc_rllib.plugin.envs import TeamEnv, create_env, is_registered
from lsc_rllib.plugin.policy import LSCPolicy
from lsc_rllib.plugin.seeds import random_stream
from lsc_rllib.plugin.worker import LockstepWorker
from lsc_rllib.team import FILE_NAME, Origin, Team

# Results, environment steps, agent steps, batches.
_Evaluation = tuple[dict[str, Any], int, int, list[Any]]


class LSC(Algorithm):
    """Learned structured communication, trained by two DQN losses."""

    config: LSCConfig

    @classmethod
    def get_default_config(cls) -> LSCConfig:
        return LSCConfig()

    @classmethod
    def get_default_policy_class(cls, config: LSCConfig) -> type[LSCPolicy]:
        return LSCPolicy

    def setup(self, config: LSCConfig) -> None:
        torch.set_num_threads(max(1, int(self.config.num_cpus_for_main_process)))
        recipe = self.config.recipe()
        env = TeamEnv(self.env_creator, self.config.env_config)
        needed = recipe.train_batch_size * env.team_size * env.spaces.view_bytes
        if recipe.replay_bytes < needed:
            raise ValueError(
                f"replay_bytes={recipe.replay_bytes} cannot hold one batch ({needed} bytes)."
            )
        architecture = recipe.architecture(METHODS[self.config.method].topology, env.spaces)
        # Workers and restored policies build their model from this alone.
        options = {"architecture": architecture.model_dump()}
        self.config["model"] = self.config.model | {"custom_model_config": options}
        super().setup(self.config)

        self.replay = Replay(recipe.replay_bytes, recipe.n_step, recipe.gamma)
        self._rng = random_stream(self.config, "replay", 0)
        self.measure_names = [*measures.NAMES, *env.score_names]
        self._collected = 0  # Since this process began, so a restored run refills replay first.
        self._owed = 0.0  # Team steps still to train on.
        self._losses = {"action_loss": nan, "weight_loss": nan}
        self.env_runner_group.sync_weights()

    def training_step(self) -> dict[str, Any]:
        recipe, policy, counters = self.get_policy().recipe, self.get_policy(), self._counters

        with self._timers[metrics.SAMPLE_TIMER]:
            batches = synchronous_parallel_sample(
                worker_set=self.env_runner_group,
                concat=False,
                sample_timeout_s=self.config.sample_timeout_s,
            )
        for batch in batches:
            frames = Frames(**batch)
            self.replay.add(frames)
            counters[metrics.NUM_ENV_STEPS_SAMPLED] += batch.count
            counters[metrics.NUM_AGENT_STEPS_SAMPLED] += frames.agent_steps
            self._collected += batch.count
            if self._collected > recipe.num_steps_sampled_before_learning_starts and self.replay:
                self._owed += recipe.replay_ratio * int(frames.acted.sum())

        with self._timers[metrics.LEARN_ON_BATCH_TIMER]:
            updates = []
            while self._owed >= recipe.train_batch_size:
                transitions = self.replay.sample(recipe.train_batch_size, self._rng)
                updates.append(policy.learn_on_batch(transitions))
                self._owed -= recipe.train_batch_size
                counters[metrics.NUM_ENV_STEPS_TRAINED] += recipe.train_batch_size
                counters[metrics.NUM_AGENT_STEPS_TRAINED] += len(transitions.actions)
        if updates:
            self._losses |= measures.summarise(
                updates, [k for k in self._losses if k in updates[0]]
            )

        self.env_runner_group.sync_weights(global_vars={"timestep": self.steps})
        stats = self._losses | {"epsilon": policy.epsilon, "cur_lr": recipe.lr_at(self.steps)}
        return {DEFAULT_POLICY_ID: {"learner_stats": stats}}

    def step(self) -> dict[str, Any]:
        result = super().step()
        summary = self._summarise(self._episode_history)
        return result | summary | {"episode_reward_mean": summary["return"]}  # For Tune's table.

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

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        super().save_checkpoint(checkpoint_dir)
        self.get_team().save(Path(checkpoint_dir, FILE_NAME))

    def __getstate__(self) -> dict[str, Any]:
        # Under Tune our class is one that Ray made, which would be pickled as bytecode.
        own_class = getattr(self, "__ray_actor_class__", type(self))
        return super().__getstate__() | {"algorithm_class": own_class}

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
        if env_runner.env is None:
            raise ValueError("With num_env_runners > 0, evaluate() needs an evaluation_interval.")
        return self._report([env_runner.play(self.config.evaluation_duration)])

    def _evaluate_with_fixed_duration(self) -> _Evaluation:
        workers = self.eval_env_runner_group.healthy_worker_ids()
        parts = np.array_split(range(self.config.evaluation_duration), len(workers))
        shares = {
            worker: len(part) for worker, part in zip(workers, parts, strict=True) if len(part)
        }
        return self._report(
            self.eval_env_runner_group.foreach_env_runner(
                lambda worker: worker.play(shares[worker.worker_index]),
                local_env_runner=False,
                remote_worker_ids=list(shares),
            )
        )

    def _report(self, plays: Sequence[tuple[list[RolloutMetrics], int]]) -> _Evaluation:
        episodes = [episode for played, _ in plays for episode in played]
        keep = self.config.keep_per_episode_custom_metrics
        results = summarize_episodes(episodes, keep_custom_metrics=keep) | self._summarise(episodes)
        return results, results["episodes_timesteps_total"], sum(steps for _, steps in plays), []

    def _summarise(self, episodes: Sequence[RolloutMetrics]) -> measures.Measures:
        return measures.summarise([e.custom_metrics for e in episodes], self.measure_names)
