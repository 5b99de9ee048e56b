"""One process's objectives and updates, whether it is the algorithm's or another learner's."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ray.rllib.utils import metrics

from lsc_rllib.learning.dqn import DQN
from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.mesh import Broken
from lsc_rllib.learning.objective import Losses, Objective
from lsc_rllib.learning.ppo import PPO
from lsc_rllib.learning.qlambda import QLambda
from lsc_rllib.plugin.worker import LockstepWorker

OBJECTIVES: dict[str, type[Objective]] = {"dqn": DQN, "qlambda": QLambda, "ppo": PPO}
Objectives = dict[str, Objective]  # By policy.
Experience = tuple[int, dict[str, Frames]]  # Environment steps, and each policy's frames.


def objectives_for(
    worker: LockstepWorker, ids: list[str], losses: Losses, known: Objectives
) -> Objectives:
    """Those that are `known` stay as they are."""
    for policy in (worker.get_policy(id) for id in ids if id not in known):
        kind, lookback = OBJECTIVES[policy.hyper.objective], policy.architecture.lookback
        policy.objective = kind(policy.hyper, losses, 1 / len(ids), lookback)
        policy.objective.learners = max(worker.config.num_learners, 1)
    return {id: worker.get_policy(id).objective for id in ids}


def take(objectives: Objectives, batches: Iterable[Experience], counts: Counter[str]) -> None:
    for steps, experience in batches:
        counts[metrics.NUM_ENV_STEPS_SAMPLED] += steps
        for id, frames in experience.items():
            counts[metrics.NUM_AGENT_STEPS_SAMPLED] += frames.agent_steps
            if id in objectives:
                objectives[id].take(frames, steps)


def learn(
    worker: LockstepWorker, objectives: Objectives, counts: Counter[str]
) -> Mapping[str, list[dict[str, float]]]:
    """Make the updates that are due, and give each one's losses."""
    losses: dict[str, list[dict[str, float]]] = {id: [] for id in objectives}
    for id, objective in objectives.items():
        policy = worker.get_policy(id)
        batches: Iterable[Any] = objective.batches(policy.model, worker.stream("replay"))
        policy.learner.mesh = mesh = worker.mesh
        try:
            if mesh:  # All make as many updates, so one that has too few batches goes along.
                batches = [*batches]
                batches += [None] * (mesh.most(len(batches)) - len(batches))
            for batch in batches:
                stats = policy.learn_on_batch(batch)
                if batch:
                    losses[id].append(stats)
                    counts[metrics.NUM_ENV_STEPS_TRAINED] += len(batch.now.times)
                    counts[metrics.NUM_AGENT_STEPS_TRAINED] += len(batch.now.actions)
        except Broken:
            worker.mesh = None
        finally:
            policy.learner.mesh = mesh = None
    return losses
