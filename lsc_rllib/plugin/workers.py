"""Sampling and evaluation on a group of workers, any of which may be slow or down."""

from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any
from warnings import warn

import numpy as np
import ray
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.evaluation.metrics import RolloutMetrics

from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.measures import Measures
from lsc_rllib.plugin.worker import LockstepWorker

_TAG, _POLL_SECONDS = "sample", 0.25


class Sampling:
    """A worker that is slower than `timeout` holds up no round: its steps join a later one."""

    def __init__(self, group: EnvRunnerGroup, timeout: float | None) -> None:
        self._group, self._timeout = group, timeout or np.inf
        self._under_way: list[Measures] | None = None

    def round(self) -> list[tuple[int, dict[str, Frames]]]:
        """Environment steps and each policy's frames, from remote workers or else the local one."""
        local, batches, self._under_way = self._group.local_env_runner, [], None
        for batch, episodes, self._under_way in self._from_remote():  # noqa: B020
            local.received += episodes
            batches.append(batch)
        return [*map(experience_of, batches or [local.sample()])]

    def under_way(self) -> list[Measures]:
        """Of one worker's unfinished episodes."""
        sampler = self._group.local_env_runner.sampler
        return self._under_way or (sampler.under_way() if sampler else [])

    def _from_remote(self) -> list[Any]:
        group, answers, start = self._group, list[Any](), monotonic()
        if not group.num_healthy_remote_workers() or group.local_env_runner.config.num_learners > 1:
            return []
        group.foreach_env_runner_async(briefed(group, _sample), _TAG)
        while group.num_in_flight_async_reqs(_TAG):
            if monotonic() - start > self._timeout:
                warn("A worker is slower than sample_timeout_s. Its steps come late.", stacklevel=1)
                if answers:
                    break
            answers += group.fetch_ready_async_reqs(tags=_TAG, timeout_seconds=_POLL_SECONDS)
        return [answer for _, answer in sorted(answers, key=lambda pair: pair[0])]


def experience_of(batch: Any) -> tuple[int, dict[str, Frames]]:
    by_policy = batch.as_multi_agent().policy_batches
    return batch.count, {id: Frames(**columns) for id, columns in by_policy.items()}


def play(group: EnvRunnerGroup, episodes: int) -> list[tuple[list[RolloutMetrics], int]]:
    """Exactly so many episodes. The local worker plays the share of any that fails."""
    workers, plays = group.healthy_worker_ids()[:episodes], []
    if workers:
        shares = dict(zip(workers, np.array_split(range(episodes), len(workers)), strict=True))
        job = briefed(group, lambda worker: worker.play(len(shares[worker.worker_index])))
        plays = group.foreach_env_runner(job, local_env_runner=False, remote_worker_ids=workers)
    if missing := episodes - sum(len(played) for played, _ in plays):
        plays.append(group.local_env_runner.play(missing))
    return plays


def check_started(group: EnvRunnerGroup | None) -> None:
    """RLlib goes on without the workers that never came up."""
    if group and (failed := group.num_remote_workers() - group.num_healthy_remote_workers()):
        raise ChildProcessError(
            f"{failed} of {group.num_remote_workers()} workers could not start; the log above has "
            "the cause. Every node needs lsc-rllib, and the files and modules that the run names."
        )


def _sample(worker: LockstepWorker) -> tuple[Any, list[RolloutMetrics], list[Measures]]:
    batch, episodes = worker.sample(), worker.get_metrics()
    return batch, episodes, worker.sampler.under_way() if worker.sampler and not episodes else []


def briefed[T](
    group: EnvRunnerGroup, job: Callable[[LockstepWorker], T]
) -> Callable[[LockstepWorker], T]:
    """The weights travel with the job, since Ray may have restarted a worker unnoticed."""
    # Not a closure: to pickle one that names `ray` takes a search through all loaded modules.
    return partial(_brief_and_work, ray.put(group.local_env_runner.briefing()), job)


def _brief_and_work[T](
    briefing: Any, job: Callable[[LockstepWorker], T], worker: LockstepWorker
) -> T:
    worker.brief(ray.get(briefing))
    return job(worker)
