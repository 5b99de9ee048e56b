"""Replay of whole team steps, each observation stored once."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from sys import getsizeof
from typing import NamedTuple

import numpy as np

from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.frames import Frames

_STEP_OVERHEAD = 256  # Bytes of Python objects per step.


class Transitions(NamedTuple):
    """N agents' n-step transitions, with the teams they were part of before and after."""

    agents: Agents
    heads: np.ndarray  # [N] bool
    weights: np.ndarray  # [N]
    actions: np.ndarray  # [N]
    returns: np.ndarray  # [N] discounted rewards on the way.
    discounts: np.ndarray  # [N] γ to the power of the number of steps.
    successors: np.ndarray  # [N] index in `next_agents`; -1 where the return has ended.
    next_agents: Agents
    next_heads: np.ndarray


@dataclass(slots=True, eq=False, repr=False)
class _Step:
    """One team step: a span of the frames that it came in."""

    frames: Frames
    arrival: int  # How many frames came before these.
    start: int
    end: int
    time: int
    nbytes: int
    next: "_Step | None" = None


class Replay:
    """Keeps the latest steps that fit in `capacity` bytes, and samples them uniformly."""

    def __init__(self, capacity: int, n_step: int, gamma: float) -> None:
        self.nbytes = 0
        self._capacity, self._n_step, self._gamma = capacity, n_step, gamma
        self._steps: deque[_Step] = deque()  # Those whose outcome is known.
        self._waiting: dict[int, _Step] = {}  # Each running episode's latest.
        self._arrivals = count()
        self._forgotten = 0  # The arrival of the step that was last pushed out.

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, frames: Frames) -> None:
        # Batches from remote workers would otherwise pin Ray's object store.
        frames = Frames(*(np.require(column, requirements="W") for column in frames))
        held = sum(column.nbytes + getsizeof(column[:0]) for column in frames)
        agent_bytes = held / max(len(frames.ids), 1)
        arrival, start = next(self._arrivals), 0
        for size, episode, time, acted, terminated in zip(
            frames.sizes.tolist(),
            frames.episodes.tolist(),
            frames.times.tolist(),
            frames.acted.tolist(),
            frames.terminated.tolist(),
            strict=True,
        ):
            nbytes = round(size * agent_bytes) + _STEP_OVERHEAD
            step = _Step(frames, arrival, start, start + size, time, nbytes)
            start += size
            previous = self._waiting.pop(episode, None)
            if previous and previous.time + 1 == time:
                previous.next = step
                previous.nbytes += 0 if acted else nbytes  # Nothing else keeps a last frame.
                self._keep(previous)
            if terminated:
                step.next = _Step(frames, arrival, 0, 0, time + 1, 0)  # Nobody's return goes on.
                self._keep(step)
            elif acted:
                self._waiting[episode] = step
        # A worker that died leaves episodes that nothing will continue.
        self._waiting = {e: s for e, s in self._waiting.items() if s.arrival >= self._forgotten}

    def frames(self) -> list[Frames]:
        """What to `add` to an empty replay to get this one."""
        held = {part.arrival: part.frames for s in self._steps for part in (s, s.next) if part}
        return [held[arrival] for arrival in sorted(held)]

    def sample(self, size: int, rng: np.random.Generator) -> Transitions:
        return self.transitions(rng.integers(len(self), size=size).tolist())

    def transitions(self, indices: Sequence[int]) -> Transitions:
        """Follow each step for `n_step` steps, or as far as its episode is known."""
        firsts = [self._steps[index] for index in indices]
        lasts, passed, rows, powers, horizons = [], [], [], [], []
        for row, step in enumerate(firsts):
            power = 0
            while power < self._n_step and step.next:
                passed.append(step)
                rows.append(row)
                powers.append(power)
                step, power = step.next, power + 1
            lasts.append(step)
            horizons.append(power)
        agents, next_agents = _agents(firsts), _agents(lasts)

        # A slot for each (id, row) follows an agent while its neighbours in the packing die.
        ids, sizes = _gather(passed, "ids"), _sizes(passed)
        slots = agents.ids * len(firsts) + agents.rows
        next_slots = next_agents.ids * len(firsts) + next_agents.rows
        rewards = _gather(passed, "rewards") * (self._gamma ** np.array(powers)).repeat(sizes)
        returns = np.bincount(ids * len(firsts) + np.repeat(rows, sizes), rewards)
        successors = np.full(max(len(returns), next_slots.max(initial=0) + 1), -1)
        successors[next_slots] = np.arange(len(next_slots))

        return Transitions(
            agents,
            _gather(firsts, "heads"),
            _gather(firsts, "weights"),
            _gather(firsts, "actions"),
            returns[slots].astype(np.float32),
            (self._gamma ** np.array(horizons, np.float32)).repeat(agents.sizes),
            successors[slots],
            next_agents,
            _gather(lasts, "heads"),
        )

    def _keep(self, step: _Step) -> None:
        self._steps.append(step)
        self.nbytes += step.nbytes
        while self.nbytes > self._capacity and len(self._steps) > 1:
            oldest = self._steps.popleft()
            self.nbytes, self._forgotten = self.nbytes - oldest.nbytes, oldest.arrival


def _gather(steps: Sequence[_Step], column: str) -> np.ndarray:
    return np.concatenate([getattr(step.frames, column)[step.start : step.end] for step in steps])


def _sizes(steps: Sequence[_Step]) -> np.ndarray:
    return np.array([step.end - step.start for step in steps])


def _agents(steps: Sequence[_Step]) -> Agents:
    return Agents(
        _gather(steps, "views"), _gather(steps, "positions"), _gather(steps, "ids"), _sizes(steps)
    )
