"""Traffic Junction (Sukhbaatar et al., 2016), at the levels of Singh et al. (2019)."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents, Late, Step, Worlds, numbered
from lsc_rllib.options import Options

Cell = tuple[int, int]  # (row, column)
_GO, _TIME_COST, _CRASH = 0, -0.01, -10


class Level(NamedTuple):
    cars: int
    side: int
    steps: int
    arrival: float
    roads: tuple[int, ...]  # The first row, and column, of each road.


LEVELS = {
    "easy": Level(5, 7, 20, 0.3, (3,)),
    "medium": Level(10, 14, 40, 0.2, (6,)),
    "hard": Level(20, 18, 80, 0.05, (4, 12)),
}


class LevelOptions(Options):
    level: Literal["easy", "medium", "hard"] = "medium"


@cache
def routes(level: Level) -> list[list[list[Cell]]]:
    """By gate. Traffic keeps to the right."""
    side, last = level.side, level.side - 1
    if level == LEVELS["easy"]:
        return [[[(i, 3) for i in range(side)]], [[(3, i) for i in range(side)]]]
    by_column = {road + lane: (1 - 2 * lane, 0) for road in level.roads for lane in (0, 1)}
    by_row = {road + lane: (0, 2 * lane - 1) for road in level.roads for lane in (0, 1)}

    def drive(cell: Cell, heading: Cell, choices: int, turned: bool) -> Iterator[list[Cell]]:
        """`choices` crossings are left at which to turn, and none in the one just `turned` in."""
        row, column = cell
        if not (0 <= row < side and 0 <= column < side):
            yield []
            return
        crossing, ahead = (
            row in by_row and column in by_column,
            (row + heading[0], column + heading[1]),
        )
        leaving = crossing and not turned and not (ahead[0] in by_row and ahead[1] in by_column)
        onward = [*drive(ahead, heading, choices - leaving, turned and crossing)]
        if crossing and choices > 0 and not turned:
            new = by_row[row] if heading[0] else by_column[column]
            onward += drive((row + new[0], column + new[1]), new, choices - 1, True)
        yield from ([cell, *rest] for rest in onward)

    gates = [((0 if h[0] > 0 else last, column), h) for column, h in by_column.items()]
    gates += [((row, 0 if h[1] > 0 else last), h) for row, h in by_row.items()]
    return [[*drive(cell, heading, 2, False)] for cell, heading in gates]


class Junction(Worlds):
    """Each car that arrives is a new agent. It sees its last action, route, cell and company."""

    dimensions = 2

    def __init__(self, level: Level, count: int) -> None:
        self._level, self._gates = level, len(routes(level))
        every = [route for gate in routes(level) for route in gate]
        cells = sorted({cell for route in every for cell in route})
        self._places = np.array(cells, np.int32)[:, ::-1]
        # [route, cells driven] the cell, and -1 past the end.
        self._paths = np.full((len(every), max(map(len, every)) + 1), -1)
        for path, route in zip(self._paths, every, strict=True):
            path[: len(route)] = [*map(cells.index, route)]
        self.teams = {"car": Spaces(shape=(len(cells) + 3,), actions=2, low=0, high=level.cars)}
        self.names = {"car": numbered("car", level.steps * self._gates)}

        columns = ("world", "id", "route", "driven", "age", "action")
        self._cars = np.zeros(0, [(name, np.int32) for name in columns])  # By world, and then id.
        self._due = np.zeros((count, level.steps, self._gates), np.int32)  # A route, or -1.
        self._times, self._arrived, self._out, self._crashes = np.zeros((4, count), np.int64)

    def reset(self, world: int, rng: np.random.Generator) -> None:
        shape, each = self._due.shape[1:], len(self._paths) // self._gates
        drawn = each * np.arange(self._gates) + rng.integers(each, size=shape)
        self._due[world] = np.where(rng.random(shape) < self._level.arrival, drawn, -1)
        self._times[world] = self._arrived[world] = self._out[world] = self._crashes[world] = 0
        self._cars = self._cars[self._cars["world"] != world]

    def living(self, team: int) -> np.ndarray:
        return self._count(self._cars)

    def observe(self, team: int, wanted: np.ndarray) -> Agents:
        cars = self._cars[wanted[self._cars["world"]]]
        cells, company = self._cells(cars)
        views = np.zeros((len(cars), len(self._places) + 3), np.float32)
        views[:, 0], views[:, 1] = cars["action"], cars["route"] / (len(self._paths) - 1)
        views[np.arange(len(cars)), 2 + cells], views[:, -1] = 1, company
        return Agents(views, self._places[cells], cars["id"].copy(), self._count(cars))

    def step(self, actions: Sequence[np.ndarray], running: np.ndarray) -> Step:
        active = running[self._cars["world"]]
        cars = self._cars[active]
        cars["action"] = actions[0]
        cars["driven"] += actions[0] == _GO
        cars["age"] += 1
        stay = self._paths[cars["route"], cars["driven"]] >= 0
        self._out += self._count(cars[~stay])

        new = self._arrivals(running, self._count(cars[stay]))
        road = np.concatenate([cars[stay], new])
        crashed = self._cells(road)[1] > 1
        self._crashes += self._count(road[crashed])
        paid, rewards = _TIME_COST * road["age"] + _CRASH * crashed, np.zeros(len(cars), np.float32)
        rewards[stay] = paid[: stay.sum()]
        hit = new[crashed[stay.sum() :]]
        late = [Late(0, id, -1, _CRASH, world) for world, id in hit[["world", "id"]].tolist()]

        everyone = np.concatenate([self._cars[~active], road])
        self._cars = everyone[everyone["world"].argsort(kind="stable")]
        return Step([rewards], late=late)

    def idle(self, team: int) -> int:
        return 1 - _GO

    def score(self, world: int, team: int) -> dict[str, float]:
        return {"success_rate": float(not self._crashes[world]), "cars_out": int(self._out[world])}

    def landmarks(self, world: int) -> dict[str, np.ndarray]:
        return {"road": self._places}

    def _arrivals(self, running: np.ndarray, present: np.ndarray) -> np.ndarray:
        """Each gate in turn, while there is room."""
        worlds = np.flatnonzero(running)
        due = self._due[worlds, self._times[worlds]]
        turns = (due >= 0).cumsum(axis=1)
        rows, gates = np.nonzero((due >= 0) & (turns <= self._level.cars - present[worlds, None]))
        new = np.zeros(len(rows), self._cars.dtype)
        new["world"], new["route"] = worlds[rows], due[rows, gates]
        new["id"] = self._arrived[new["world"]] + turns[rows, gates] - 1
        self._arrived += self._count(new)
        self._times += running
        return new

    def _cells(self, cars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each one's cell, and how many cars are there."""
        cells = self._paths[cars["route"], cars["driven"]]
        spots = cars["world"] * len(self._places) + cells
        return cells, np.bincount(spots)[spots]

    def _count(self, cars: np.ndarray) -> np.ndarray:
        return np.bincount(cars["world"], minlength=len(self._times))
