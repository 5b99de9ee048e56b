"""A rollout worker that steps its worlds in lock-step, with no per-agent bookkeeping."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import numpy as np
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.evaluation.episode_v2 import EpisodeV2
from ray.rllib.evaluation.metrics import RolloutMetrics
from ray.rllib.evaluation.rollout_worker import RolloutWorker
from ray.rllib.policy.sample_batch import DEFAULT_POLICY_ID, SampleBatch

from lsc_rllib.envs.arena import Arena
from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.rollout import Rollout
from lsc_rllib.plugin.envs import TeamEnv
from lsc_rllib.plugin.seeds import Purpose, Streams


class LockstepWorker(RolloutWorker):
    """Its batches have the columns of `Frames`, and count environment steps."""

    def __init__(self, *, env_creator: Callable[[Any], Any], **kwargs: Any) -> None:
        super().__init__(env_creator=partial(TeamEnv, env_creator), **kwargs)
        self._streams = Streams(self.config, self.worker_index)
        self.sampler: _Sampler | None = None  # Made on first use, when the run's steps are known.

    def stream(self, purpose: Purpose) -> np.random.Generator:
        return self._streams.get(purpose, self.global_vars["timestep"])

    def sample(self, **kwargs: Any) -> SampleBatch:
        self.sampler = self.sampler or _Sampler(self, self.stream("worlds"), self.config.explore)
        length = self.config.rollout_fragment_length
        frames = Frames.join([frame for _ in range(length) for frame in self.sampler.step()])
        batch = SampleBatch(frames._asdict())
        batch.count = self.total_rollout_fragment_length
        self.call_back("on_sample_end", samples=batch)
        return batch

    def play(self, episodes: int) -> tuple[list[RolloutMetrics], int]:
        """Play exactly so many new episodes, apart from training; also count the agent steps."""
        explore = self.config.in_evaluation and self.config.explore
        sampler = _Sampler(self, self.stream("evaluation"), explore, episodes)
        agent_steps = 0
        while len(sampler.finished) < episodes:
            agent_steps += sum(frames.agent_steps for frames in sampler.step())
        return sampler.finished, agent_steps

    def call_back(self, name: str, **arguments: Any) -> None:
        functions = getattr(self.config, f"callbacks_{name}")
        make_callback(name, self.callbacks, functions, kwargs={"worker": self, **arguments})

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"streams": self._streams.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._streams.set_state(state.get("streams", {}))
        self.sampler = None  # An engine's state cannot be saved, so episodes start anew.
        self.set_global_vars({"timestep": self.get_policy().global_timestep})


class _Sampler:
    """A `Rollout` with RLlib's episode callbacks and metrics."""

    def __init__(
        self, worker: LockstepWorker, rng: np.random.Generator, explore: bool, episodes: float = inf
    ) -> None:
        self.finished: list[RolloutMetrics] = []
        self._worker = worker
        self._episodes: dict[int, EpisodeV2] = {}
        count = int(min(worker.config.num_envs_per_env_runner, episodes))
        self._rollout = Rollout(
            Arena(worker.env.scenario, count, rng),
            partial(worker.get_policy().decide, explore=explore),
            episodes,
        )

    def step(self) -> list[Frames]:
        worker = self._worker
        for world in self._rollout.restart():
            episode = EpisodeV2(world, worker.policy_map, worker.policy_mapping_fn, worker=worker)
            episode.total_env_steps = 0
            self._episodes[world] = episode
            self._call("on_episode_created", world)
            self._call("on_episode_start", world)
        frames = self._rollout.step()
        returns = self._rollout.tally.returns.tolist()
        for world, episode in list(self._episodes.items()):
            episode.total_env_steps += 1
            episode.total_reward = returns[world]
            self._call("on_episode_step", world)
            if not self._rollout.arena.running[world]:
                self._finish(world)
        return frames

    def get_metrics(self) -> list[RolloutMetrics]:
        finished, self.finished = self.finished, []
        return finished

    def _finish(self, world: int) -> None:
        episode = self._episodes[world]
        episode.custom_metrics |= self._rollout.measures(world)
        self._call("on_episode_end", world)
        del self._episodes[world]
        self.finished.append(
            RolloutMetrics(
                episode_length=episode.total_env_steps,
                episode_reward=episode.total_reward,
                agent_rewards={("team", DEFAULT_POLICY_ID): episode.total_reward},
                custom_metrics=episode.custom_metrics,
                hist_data=episode.hist_data,
                media=episode.media,
            )
        )

    def _call(self, name: str, world: int) -> None:
        self._worker.call_back(
            name,
            base_env=self._worker.env,
            policies=self._worker.policy_map,
            episode=self._episodes[world],
            env_index=world,
        )
