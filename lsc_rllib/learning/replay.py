"""Replay of whole team steps, each observation stored once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.steps import Steps
from lsc_rllib.structure.links import spans

_AGENT_COLUMNS = ("views", "positions", "ids", "weights", "heads", "actions", "rewards", "context")
_STEP_COLUMNS = {"sizes": "i4", "episodes": "i8", "times": "i4", "acted": "?", "terminated": "?"}
_STEP = np.dtype(
    [
        *_STEP_COLUMNS.items(),
        ("start", np.int64),  # The number of its first agent's row.
        ("next", np.int64),  # The number of the step that follows, or one of the two below.
    ]
)
_LINKED_STEP = np.dtype([*_STEP.descr, ("previous", np.int64)])  # For a history.
_UNKNOWN, _NOBODY = -1, -2
_CHUNK = 256  # Steps in each of `frames`.
Clip = Callable[[np.ndarray], np.ndarray]  # Of rewards.


class Transitions(NamedTuple):
    """N agents' n-step transitions, with the teams they were part of before and after."""

    now: Steps
    after: Steps
    returns: np.ndarray  # [N] discounted rewards on the way.
    discounts: np.ndarray  # [N] γ to the power of the number of steps.
    successors: np.ndarray  # [N] index among `after`'s agents; -1 where the return has ended.


class Replay:
    """Keeps the latest steps that fit in `capacity` bytes, and samples them uniformly.

    Agents' rows and steps are numbered as they come, and lie in two rings. The rows' ring is
    allocated once: arrays of every size coming and going would fragment the heap.
    """

    def __init__(
        self,
        capacity: int,
        n_step: int,
        gamma: float,
        clip: Clip = np.asarray,
        lookback: int = 0,
    ) -> None:
        """Steps come with a history of `lookback` more."""
        self._lookback = lookback
        self._capacity, self._n_step, self._gamma, self._clip = capacity, n_step, gamma, clip
        self._rings: dict[str, np.ndarray] = {}
        self._room = self._rows = 0  # Rows that fit, and rows so far.
        self._steps = np.zeros(1, _LINKED_STEP if lookback else _STEP)
        self._first = self._end = self._known = 0  # Steps held, and how many have an outcome.
        self._waiting = np.zeros((3, 0), np.int64)  # The episode, time and number of open ends.

    @classmethod
    def of(cls, parts: Sequence[Frames], gamma: float, clip: Clip) -> Self:
        """Of single steps. It just fits, or each would take fresh pages from the system."""
        size = sum(column.nbytes for frames in parts for column in frames)
        steps = sum(len(frames.ids) for frames in parts)  # At most.
        replay = cls(size + 2 * steps * _STEP.itemsize, 1, gamma, clip)
        for frames in parts:
            replay.add(frames)
        return replay

    def __len__(self) -> int:
        return self._known

    def add(self, frames: Frames) -> None:
        present = frames.sizes > 0
        steps = np.zeros(present.sum(), self._steps.dtype)
        for name in _STEP_COLUMNS:
            steps[name] = getattr(frames, name)[present]
        steps["start"] = self._rows + steps["sizes"].cumsum() - steps["sizes"]
        steps["next"] = np.where(steps["terminated"], _NOBODY, _UNKNOWN)
        if self._lookback:
            steps["previous"] = _NOBODY
        numbers = np.where(present, self._end + present.cumsum() - 1, _NOBODY)
        if len(steps):
            self._store(frames, steps)

        self._link(frames, numbers, frames.acted & ~frames.terminated & present)
        self._forget()
        if len(frames.late):
            self._credit(frames.late)

    def frames(self) -> list[Frames]:
        """What to `add` to an empty replay to get this one. They share its memory."""
        firsts = range(self._first, self._end, _CHUNK)
        return [self._frames(np.arange(first, min(first + _CHUNK, self._end))) for first in firsts]

    def open_ends(self, episodes: np.ndarray) -> list[Frames]:
        """The steps of these episodes that wait for the next one."""
        numbers = np.sort(self._waiting[2, np.isin(self._waiting[0], episodes)])
        return [self._frames(numbers)] if len(numbers) else []

    def known(self) -> np.ndarray:
        """The numbers of the steps whose outcome is known."""
        numbers = np.arange(self._first, self._end)
        return numbers[self._at(numbers)["next"] != _UNKNOWN]

    def sample(self, size: int, rng: np.random.Generator, length: int = 1) -> Transitions:
        """In stretches of up to `length` steps, which begin at multiples of that."""
        numbers = np.zeros(0, np.int64)
        while len(numbers) < size:
            drawn = rng.integers(self._first, self._end, 2 * size)
            steps = self._at(drawn)
            # Now and then from anywhere, or a replay with no such step would give nothing.
            begins = (steps["times"] % length == 0) | (length > 1 and rng.random() < 0.01)
            paths = [np.where(begins & (steps["next"] != _UNKNOWN), drawn, _NOBODY)]
            while len(paths) < length:
                following = np.where(paths[-1] < 0, _NOBODY, self._at(paths[-1])["next"])
                paths.append(np.where(self._at(following)["next"] == _UNKNOWN, _NOBODY, following))
            stretches = np.column_stack(paths)
            numbers = np.append(numbers, stretches[stretches >= 0])
        return self.transitions(numbers[:size])

    def transitions(self, numbers: np.ndarray) -> Transitions:
        """Follow each step for `n_step` steps, or as far as its episode is known."""
        firsts, batch = self._at(numbers), len(numbers)
        lasts, horizons = firsts.copy(), np.zeros(batch, np.int64)
        path: list[tuple[np.ndarray, ...]] = []
        while len(path) < self._n_step and len(going := np.flatnonzero(lasts["next"] != _UNKNOWN)):
            path.append((lasts[going], going, horizons[going]))
            horizons[going] += 1
            following = lasts["next"][going]
            lasts[going] = self._at(following)
            ended = going[following == _NOBODY]
            lasts["sizes"][ended], lasts["next"][ended] = 0, _UNKNOWN
            lasts["episodes"][ended] = 0
        passed, rows, powers = map(np.concatenate, zip(*path, strict=True))
        now, after, on_the_way = self._taken(firsts), self._taken(lasts), self._of(passed)
        if self._lookback:
            history = self._taken(self._before(np.append(firsts, lasts[lasts["sizes"] > 0])))
            now, after = now._replace(history=history), after._replace(history=history)
        agents, next_agents = now.agents, after.agents

        # A slot for each (id, row) follows an agent while its neighbours in the packing die.
        rings, sizes = self._rings, passed["sizes"]
        slots = agents.ids * batch + agents.rows
        next_slots = next_agents.ids * batch + next_agents.rows
        rewards = self._clip(rings["rewards"][on_the_way]) * (self._gamma**powers).repeat(sizes)
        returns = np.bincount(rings["ids"][on_the_way] * batch + rows.repeat(sizes), rewards)
        successors = np.full(max(len(returns), next_slots.max(initial=0) + 1), -1)
        successors[next_slots] = np.arange(len(next_slots))

        discounts = (self._gamma**horizons).astype(np.float32).repeat(agents.sizes)
        return Transitions(
            now, after, returns[slots].astype(np.float32), discounts, successors[slots]
        )

    def _store(self, frames: Frames, steps: np.ndarray) -> None:
        columns = {name: getattr(frames, name) for name in _AGENT_COLUMNS}
        if not self._rings:
            row_bytes = sum(column[:1].nbytes for column in columns.values())
            self._room = int(self._capacity / (row_bytes + 2 * steps.itemsize / frames.sizes.max()))
            for name, column in columns.items():
                self._rings[name] = np.empty((self._room, *column.shape[1:]), column.dtype)
        rows = _as_slice(self._of(steps)[-self._room :])
        for name, column in columns.items():
            self._rings[name][rows] = column[-self._room :]
        self._rows += len(frames.ids)

        if (needed := self._end - self._first + len(steps)) > len(self._steps):
            numbers = np.arange(self._first, self._end)
            held, self._steps = self._at(numbers), np.zeros(2 * needed, steps.dtype)
            self._steps[numbers % len(self._steps)] = held
        self._steps[(self._end + np.arange(len(steps))) % len(self._steps)] = steps
        self._end += len(steps)
        self._known += int(steps["terminated"].sum())

    def _link(self, frames: Frames, numbers: np.ndarray, goes_on: np.ndarray) -> None:
        """Point each step that waits at its episode's next frame, if that is of the next time."""
        known = np.hstack([self._waiting, [frames.episodes, frames.times, numbers]])
        order = known[0].argsort(kind="stable")
        waits = np.append(np.ones(self._waiting.shape[1], bool), goes_on)[order]
        episodes, times, numbers = known = known.take(order, 1)
        followed = np.zeros(len(order), bool)
        followed[:-1] = episodes[1:] == episodes[:-1]
        linked = np.flatnonzero((waits & followed)[:-1] & (times[1:] == times[:-1] + 1))
        before, after, steps = numbers[linked], numbers[linked + 1], self._steps
        steps["next"][before % len(steps)] = after
        if self._lookback:
            steps["previous"][after[after >= 0] % len(steps)] = before[after >= 0]
        self._known, self._waiting = self._known + len(linked), known[:, waits & ~followed]

    def _credit(self, late: np.ndarray) -> None:
        """Add each to its agent's last reward, if that is still held. Most are of recent steps."""
        first, reach = self._end, 1024
        while len(late) and first > self._first:
            end, first, reach = first, max(first - reach, self._first), 4 * reach
            steps = self._at(np.arange(first, end))
            keys = steps["episodes"] + steps["times"]  # Episodes are random, so these are unique.
            steps = steps[steps["acted"] & np.isin(keys, late["episode"] + late["time"])]
            rows = self._of(steps)
            owners = (steps[name].repeat(steps["sizes"]).tolist() for name in ("episodes", "times"))
            held = dict(
                zip(zip(*owners, self._rings["ids"][rows].tolist(), strict=True), rows, strict=True)
            )
            places = np.array(
                [held.get(key, -1) for key in late[["episode", "time", "id"]].tolist()]
            )
            due, late = late[places >= 0], late[places < 0]
            np.add.at(
                self._rings["rewards"],
                places[places >= 0],
                due["reward"] * self._gamma ** due["gap"],
            )

    def _forget(self) -> None:
        """The steps whose rows were overwritten, and any episode that a dead worker left there."""
        starts, following = self._steps["start"], self._steps["next"]
        while self._first < self._end:
            place = self._first % len(starts)
            if starts[place] >= self._rows - self._room:
                break
            self._known -= int(following[place] != _UNKNOWN)
            self._first += 1
        self._waiting = self._waiting[:, self._waiting[2] >= self._first]

    def _before(self, steps: np.ndarray) -> np.ndarray:
        """Those that are still held of the `lookback` steps before each."""
        found = []
        for _ in range(self._lookback):
            found.append(np.unique(steps["previous"][steps["previous"] >= self._first]))
            steps = self._at(found[-1])
        return self._at(np.unique(np.concatenate(found)))

    def _at(self, numbers: np.ndarray) -> np.ndarray:
        return self._steps[numbers % len(self._steps)]

    def _of(self, steps: np.ndarray) -> np.ndarray:
        """Where in the rings these steps' agents are."""
        return spans(steps["start"], steps["sizes"]) % self._room

    def _taken(self, steps: np.ndarray) -> Steps:
        rows = self._of(steps)
        columns = {
            name: ring.take(rows, 0) for name, ring in self._rings.items() if name != "rewards"
        }
        seen = (columns.pop(name) for name in ("views", "positions", "ids"))
        agents = Agents._make([*seen, steps["sizes"].astype(np.int64)])
        when = {name: steps[name] for name in ("episodes", "times")}
        return Steps(agents, **columns, **when, history=None)

    def _frames(self, numbers: np.ndarray) -> Frames:
        steps = self._at(numbers)
        steps["terminated"], rows = steps["next"] == _NOBODY, _as_slice(self._of(steps))
        columns = {name: ring[rows] for name, ring in self._rings.items()}
        return Frames(**columns, **{name: steps[name].copy() for name in _STEP_COLUMNS})


def _as_slice(rows: np.ndarray) -> np.ndarray | slice:
    """If they follow one another. That reads with no copy, and writes faster."""
    return slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows
