"""Sampling and evaluation on a group of workers, any of which may be down."""

from collections.abc import Callable

import numpy as np
import ray
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.evaluation.metrics import RolloutMetrics

from lsc_rllib.learning.frames import Frames
from lsc_rllib.plugin.worker import LockstepWorker


def sample(group: EnvRunnerGroup, timeout: float | None) -> list[tuple[int, dict[str, Frames]]]:
    """Environment steps and each policy's frames, from each remote worker or else the local one."""
    batches = _ask(group, lambda worker: worker.sample(), group.healthy_worker_ids(), timeout)
    batches = [batch.as_multi_agent() for batch in batches or [group.local_env_runner.sample()]]
    return [
        (batch.count, {id: Frames(**columns) for id, columns in batch.policy_batches.items()})
        for batch in batches
    ]


def play(group: EnvRunnerGroup, episodes: int) -> list[tuple[list[RolloutMetrics], int]]:
    """Exactly so many episodes. The local worker plays the share of any that fails."""
    workers = group.healthy_worker_ids()[:episodes]
    parts = np.array_split(range(episodes), len(workers) or 1)
    shares = dict(zip(workers, map(len, parts), strict=False))
    plays = _ask(group, lambda worker: worker.play(shares[worker.worker_index]), workers, None)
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


def _ask[T](
    group: EnvRunnerGroup,
    job: Callable[[LockstepWorker], T],
    workers: list[int],
    timeout: float | None,
) -> list[T]:
    """The weights travel with the job, since Ray may have restarted a worker unnoticed."""
    if not workers:
        return []
    local = group.local_env_runner
    weights, steps = ray.put(local.get_weights()), local.global_vars["timestep"]

    def update_and_work(worker: LockstepWorker) -> T:
        worker.set_weights(ray.get(weights), {"timestep": steps})
        return job(worker)

    return group.foreach_env_runner(
        update_and_work, local_env_runner=False, remote_worker_ids=workers, timeout_seconds=timeout
    )
