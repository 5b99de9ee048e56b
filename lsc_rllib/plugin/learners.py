"""`num_learners`: remote workers that also learn, in step with the algorithm's own process."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from warnings import warn

from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.evaluation.metrics import RolloutMetrics
from ray.util import get_node_ip_address

from lsc_rllib.learning.mesh import Broken, Mesh, open_meeting
from lsc_rllib.plugin import updates
from lsc_rllib.plugin.worker import LockstepWorker
from lsc_rllib.plugin.workers import briefed, experience_of

_TAG, _LEAST_PATIENCE = "learn", 60


class Learners:
    """Whenever one dies or comes back, those that are up meet anew and take the first's state."""

    def __init__(self, group: EnvRunnerGroup, algorithm: type) -> None:
        self._group, self._algorithm = group, algorithm
        self._met: tuple[list[int], list[str]] | None = None  # The workers, and the policies.

    @contextmanager
    def round(self, ids: list[str], counts: Counter[str]) -> Iterator[None]:
        """The others sample and learn while the block does. Their work is added to `counts`."""
        group, local = self._group, self._group.local_env_runner
        if (members := group.healthy_worker_ids()) and not (
            local.mesh and self._met == (members, ids)
        ):
            self._meet(members, ids)
        job = partial(_round, ids=ids, algorithm=self._algorithm)
        group.foreach_env_runner_async(briefed(group, job), _TAG, remote_worker_ids=members)
        try:
            yield
        except BaseException:
            local.mesh = None  # Or the others would wait for it.
            raise
        if members and not local.mesh:
            warn("A learner has failed. The others go on, and it rejoins if it can.", stacklevel=1)
        for work, episodes in self._answers():
            local.received += episodes
            for name, count in work.items():
                counts[name] += count

    def _meet(self, members: list[int], ids: list[str]) -> None:
        group, local, host = self._group, self._group.local_env_runner, get_node_ip_address()
        local.mesh = None
        self._answers()  # Of a round that was interrupted.
        meeting, states = open_meeting(host), {id: local.get_policy(id).get_state() for id in ids}
        job = partial(_join, address=(host, meeting.port), members=members, states=states)
        group.foreach_env_runner_async(briefed(group, job), _TAG, remote_worker_ids=members)
        _connect(local, meeting, 0, 1 + len(members))
        self._answers()
        self._met = members, ids

    def _answers(self) -> list[Any]:
        group, answers = self._group, []
        while group.num_in_flight_async_reqs(_TAG):
            answers += group.fetch_ready_async_reqs(tags=_TAG, timeout_seconds=1)
        return [answer for _, answer in sorted(answers, key=lambda pair: pair[0])]


def _connect(worker: LockstepWorker, meeting: Any, rank: int, size: int) -> None:
    patience = max(worker.config.sample_timeout_s or 1800, _LEAST_PATIENCE)
    with suppress(Broken):
        worker.mesh = Mesh(meeting, rank, size, get_node_ip_address(), patience)


def _join(
    worker: LockstepWorker, address: Any, members: list[int], states: Mapping[str, Any]
) -> None:
    worker.mesh = None
    for id, state in states.items():
        worker.get_policy(id).set_state(state)
    _connect(worker, address, 1 + members.index(worker.worker_index), 1 + len(members))


def _round(
    worker: LockstepWorker, ids: list[str], algorithm: Any
) -> tuple[Counter[str], list[RolloutMetrics]]:
    """As `LSC.training_step`."""
    counts, stand_in = Counter[str](), object.__new__(algorithm)
    if not worker.mesh:
        return counts, []
    stand_in.config = worker.config
    worker.objectives = objectives = updates.objectives_for(
        worker, ids, stand_in.losses, worker.objectives
    )
    for id in ids:  # The first learner's normalisers have come with the weights.
        worker.get_policy(id).learner.copy_buffers()
    try:
        if not all(each.lags for each in objectives.values()):
            updates.learn(worker, objectives, counts)
        experience = experience_of(worker.sample())
        updates.learn(worker, objectives, counts)
    except BaseException:
        worker.mesh = None
        raise
    updates.take(objectives, [experience], counts)
    return counts, worker.get_metrics()
