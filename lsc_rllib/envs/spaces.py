"""What one agent sees and does, and the compact form in which its view travels."""

import re
from collections.abc import Hashable, Mapping, Sequence
from functools import cache, lru_cache
from math import inf, prod
from typing import Any, Self

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from lsc_rllib.envs import discs
from lsc_rllib.envs.controls import Controls
from lsc_rllib.envs.leaves import Leaf, leaves_of
from lsc_rllib.options import Options

MASK_KEY, RADIO_KEY, COST_KEY = "action_mask", "long_range", "head_cost"
_MOST_VALUES, _MOST_ACTIONS = 2**23, 2**20  # The first holds a full-HD colour image.


def any_allowed(allowed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From a mask [N, ..., choices], a uniform pick for each agent."""
    return ((1 + rng.random(allowed.shape)) * allowed).argmax(axis=-1)


def each_of(actions: np.ndarray) -> list[Any]:
    """Each agent's, as an environment takes it: an int, or an array."""
    return actions.tolist() if actions.ndim == 1 else [*actions]


@cache
def _whole(shape: tuple[int, ...]) -> Leaf:
    return Leaf(path=(), shape=shape, fits_bytes=False)


@lru_cache(2**16, typed=True)
def kind_of(agent: Hashable) -> str:
    """PettingZoo's custom: red_0 is a red. All other names are of one kind."""
    match = re.fullmatch(r"(.+)_\d+", str(agent))
    return match[1] if match else "agent"


class Role(Options):
    kind: str
    names: tuple[str, ...] = ()  # Its agents, if others of their kind have other spaces.
    spaces: Spaces

    def among(self, agents: Sequence[Hashable]) -> list[int]:
        """The indices of its own."""
        own = [index for index, agent in enumerate(agents) if kind_of(agent) == self.kind]
        return [index for index in own if not self.names or str(agents[index]) in self.names]


class Spaces(Options):
    """The observation and actions of each agent of a team.

    A *view* is an observation flattened, less what is never visible or is repeated, and as bytes
    where that is lossless. Its main array, of `shape`, comes first, and any action mask last.
    Worlds, replay and networks deal in views only.
    """

    shape: tuple[PositiveInt, ...] = Field(min_length=1, max_length=32)
    actions: PositiveInt  # With `controls`, the sum of their counts.
    low: float | None = None
    high: float | None = None
    round_view: bool = False  # A [y, x, channel] square that is blank outside its disc.
    scale: PositiveInt | None = None  # Observations times this are whole numbers below 256.
    tiled: NonNegativeInt = 0  # The last channels, which are the same in every cell.
    leaves: tuple[Leaf, ...] = ()  # The parts of an outside environment's observation.
    masked: bool = False
    first_action: int = 0
    controls: Controls | None = None  # Where an action is an array.
    # Whether only some agents have a long-range radio. The last number before any mask says who.
    radios: bool = False
    head_costs: bool = False  # Whether being a head costs reward.
    # Where agents differ. A view then has a block for each role's observation, and the role
    # one-hot. Each role has its own stretch of the actions, and a mask allows no other.
    roles: tuple[Role, ...] = ()

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        values = max(prod(self.shape), self.tiled, sum(leaf.width for leaf in self.leaves))
        if values > _MOST_VALUES or self.actions > _MOST_ACTIONS:
            raise ValueError(
                f"LSC takes observations of up to {_MOST_VALUES:,} values and up to "
                f"{_MOST_ACTIONS:,} actions, not {values:,} and {self.actions:,}"
            )
        parts = self.parts
        if parts and (sum(parts) != self.actions or len(parts) * max(parts) > _MOST_ACTIONS):
            raise ValueError(f"An action's numbers may have {_MOST_ACTIONS:,} choices in all")
        side = self.shape[0] if self.round_view else 0
        if side and (self.shape[:-1] != (side, side) or side % 2 == 0):
            raise ValueError(f"A round view must be a square with an odd side, not {self.shape}")
        return self

    @classmethod
    def of(cls, observation_space: Space, action_space: Space, masked: bool) -> Self:
        """For an outside environment. `masked` says that it has masks apart from observations."""
        if isinstance(action_space, Discrete):
            acts: Any = {"actions": int(action_space.n), "first_action": int(action_space.start)}
        else:
            controls = Controls.of(action_space)
            acts = {"actions": sum(controls.counts), "controls": controls}
        found = list(leaves_of(observation_space))
        leaves = [leaf for leaf in found if leaf.path != (MASK_KEY,) and leaf.width]
        if not leaves:
            raise ValueError(f"There is nothing to observe in {observation_space}.")
        leaves.sort(key=lambda leaf: -leaf.width if len(leaf.shape) > 1 else 0)  # An image first.
        fields = {
            "shape": (leaves[0].width,) if leaves[0].classes else leaves[0].shape or (1,),
            "leaves": tuple(leaves),
            "masked": masked or any(leaf.path == (MASK_KEY,) for leaf in found),
        }
        if fields["masked"] and isinstance(action_space, Box):
            raise ValueError(f"An {MASK_KEY} cannot apply to {action_space}. Leave it out.")
        return cls.parse(fields | acts)

    @classmethod
    def of_roles(cls, agents: Mapping[Hashable, Spaces]) -> Self:
        groups: dict[tuple[str, Spaces], list[str]] = {}
        for agent, spaces in agents.items():
            groups.setdefault((kind_of(agent), spaces), []).append(str(agent))
        by_form = {spaces.continuous: names[0] for (_, spaces), names in groups.items()}
        if len(by_form) > 1:
            raise ValueError(
                f"Agent {by_form[True]!r} has Box actions and its teammate {by_form[False]!r} has "
                "discrete ones. Give them one kind, or set teams to keep them apart."
            )
        kinds = [kind for kind, _ in groups]
        roles = [
            Role(kind=kind, names=tuple(names * (kinds.count(kind) > 1)), spaces=spaces)
            for (kind, spaces), names in groups.items()
        ]
        width = sum(role.spaces.observed + 1 for role in roles)
        actions = sum(role.spaces.actions for role in roles)
        return cls.parse({"shape": (width,), "actions": actions, "masked": True, "roles": roles})

    def __str__(self) -> str:
        shapes = [leaf.shape or (1,) for leaf in self.leaves] or [self.shape]
        sizes = " and ".join("×".join(map(str, shape)) for shape in shapes)
        actions = self.controls or self.actions
        return f"{sizes} observations and {actions}{' masked' * self.masked} actions"

    @property
    def parts(self) -> list[int]:
        """`Controls.counts`, of all roles in turn. None if an action is one choice."""
        if any(role.spaces.controls for role in self.roles):
            return [n for role in self.roles for n in role.spaces.parts or [role.spaces.actions]]
        return self.controls.counts if self.controls else []

    @property
    def continuous(self) -> bool:
        controls = self.roles[0].spaces.controls if self.roles else self.controls
        return bool(controls and controls.continuous)

    def choices(self) -> np.ndarray:
        """[parts, most choices] where each part's are among the actions, and then -1."""
        counts = np.array(self.parts)[:, None]
        offsets = np.arange(counts.max())
        return np.where(offsets < counts, counts.cumsum(0) - counts + offsets, -1)

    @property
    def cells(self) -> np.ndarray:
        """Indices of the visible cells in a round view's flattened square."""
        return discs.cells(self.shape[0])

    @property
    def _runs(self) -> np.ndarray:
        """The stretches of a flattened observation, less its tiled channels, that a view keeps."""
        if self.round_view:
            return discs.runs(self.shape[0], self.shape[-1] - self.tiled)
        return np.array([[0, self.main_width]])

    @property
    def main_width(self) -> int:
        cells = len(self.cells) if self.round_view else prod(self.shape[:-1])
        return cells * (self.shape[-1] - self.tiled)

    @property
    def width(self) -> int:
        rest = sum(leaf.width for leaf in self.leaves[1:])
        told = self.radios and bool(self.leaves or self.roles)  # Or it is in the observation.
        return self.main_width + self.tiled + rest + told + self.masked * self.actions

    @property
    def observed(self) -> int:
        """The width of a view without its mask."""
        return self.width - self.masked * self.actions

    @property
    def dtype(self) -> np.dtype:
        small = all(leaf.fits_bytes for leaf in self.leaves) if self.leaves else self.scale
        return np.dtype(np.uint8 if small else np.float32)

    @property
    def view_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    def check_same(self, other: Spaces, owner: str, other_owner: str) -> None:
        if other != self:
            apart = [key for key, value in self if value != getattr(other, key)]
            detail = f", and another {apart[0]}" if str(other) == str(self) else ""
            raise ValueError(f"{owner} has {self}; {other_owner} has {other}{detail}.")

    def factors(self) -> np.ndarray:
        """[width] what a network multiplies a view by."""
        units = [np.full(leaf.width, leaf.unit) for leaf in self.leaves]
        units.append(np.full(self.width - sum(map(len, units)), self.scale or 1))
        return (1 / np.concatenate(units)).astype(np.float32)

    def box(self, *leading: int) -> Box:
        """Of a built-in environment's observations."""
        low, high = (-inf, inf) if self.low is None or self.high is None else (self.low, self.high)
        return Box(low, high, (*leading, *self.shape), np.float32)

    def long_range(self, views: np.ndarray) -> np.ndarray | None:
        """[n] bool, if not all agents have such a radio."""
        return views[:, self.observed - 1] > 0 if self.radios else None

    def at_random(self, views: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.continuous:
            return rng.uniform(-1, 1, (len(views), self.actions)).astype(np.float32)
        allowed = views[:, -self.actions :] if self.masked else np.ones((len(views), self.actions))
        if self.parts:
            allowed = np.pad(allowed, [(0, 0), (0, 1)])[:, self.choices()]
        return any_allowed(allowed, rng)

    def one_hot(self, actions: np.ndarray) -> np.ndarray:
        """[N, actions] with a 1 for each part's choice. Continuous ones stay as they are."""
        if self.continuous:
            return actions
        marks = np.zeros((len(actions), self.actions), np.float32)
        places = self.choices()[:, 0] + actions if self.parts else actions[:, None]
        np.put_along_axis(marks, places, 1, axis=1)
        return marks

    def own_actions(self, actions: np.ndarray, names: Sequence[Hashable] = ()) -> np.ndarray:
        """From a network's choices to the environment's. Roles with `controls` need `names`."""
        if not self.roles:
            return self.controls.decode(actions) if self.controls else actions + self.first_action
        if not self.parts:
            each = [role.spaces.own_actions(np.arange(role.spaces.actions)) for role in self.roles]
            return np.concatenate(each)[actions]
        own, start = np.empty(len(actions), object), 0
        for role in self.roles:
            rows, count = role.among(names), len(role.spaces.parts)
            chosen = actions[rows, slice(start, start + count) if count else start]
            own[rows] = np.fromiter(each_of(role.spaces.own_actions(chosen)), object)
            start += count or 1
        return own

    def pack(
        self,
        observations: Sequence[Any],
        masks: Sequence[Any] | None = None,
        names: Sequence[Hashable] = (),
        radios: Any = None,
    ) -> np.ndarray:
        """Agents' observations, checked, to [n, width] views. A mask of None allows everything."""
        if not len(observations):
            return np.zeros((0, self.width), self.dtype)
        told = []
        if self.radios and (self.leaves or self.roles):
            if radios is None or any(np.ndim(each) or each not in (0, 1) for each in radios):
                raise ValueError(f"Each agent's {RADIO_KEY} must be given, as true or false.")
            told = [np.array(radios, bool)[:, None]]
        if self.roles:
            views = self._pack_roles(observations, masks or [None] * len(names), names)
            views[:, self.observed - len(told) : self.observed] = told[0] if told else 0
            return views
        if not self.leaves:
            whole = _whole(self.shape).flatten(observations)
            return self.encode(self._check(whole).reshape(len(whole), *self.shape))
        columns = [leaf.flatten(observations) for leaf in self.leaves] + told
        if self.masked:
            pairs = zip(observations, masks or [None] * len(observations), strict=True)
            columns.append(np.array([self._allowed(*pair) for pair in pairs]))
        return np.concatenate(columns, axis=1, dtype=self.dtype, casting="unsafe")

    def encode(self, observations: np.ndarray, tiles: np.ndarray | None = None) -> np.ndarray:
        """[n, *shape] observations to new [n, width] views. The tiled channels may come apart."""
        n = len(observations)
        if self.tiled and tiles is None:
            tiles = observations[:, 0, 0, -self.tiled :]
            observations = observations[..., : -self.tiled]
        flat = np.ascontiguousarray(observations, np.float32)
        views = np.empty((n, self.main_width), self.dtype)
        discs.gather(flat.reshape(n, prod(flat.shape[1:])), self._runs, self.scale or 0, views)
        return views if tiles is None else np.concatenate([views, tiles], axis=1, dtype=self.dtype)

    def decode(self, views: np.ndarray) -> np.ndarray:
        """[n, width] views to new [n, *shape] observations."""
        n, channels = len(views), self.shape[-1] - self.tiled
        main = np.zeros((n, prod(self.shape[:-1]) * channels), np.float32)
        discs.scatter(views, self._runs, self.scale or 1, main)
        main = main.reshape(n, *self.shape[:-1], channels)
        if not self.tiled:
            return main
        tiles = np.broadcast_to(views[:, None, None, -self.tiled :], (*main.shape[:3], self.tiled))
        return np.concatenate([main, tiles], axis=3)

    def _pack_roles(
        self, observations: Sequence[Any], masks: Sequence[Any], names: Sequence[Hashable]
    ) -> np.ndarray:
        views = np.zeros((len(names), self.width), np.float32)
        start, mask = 0, self.observed
        if self.parts and not self.continuous:  # Other roles' parts are held at one choice.
            views[:, mask + self.choices()[:, 0]] = 1
        for role in self.roles:
            rows, own = role.among(names), role.spaces
            seen = [observations[i] for i in rows]
            block = own.pack(seen, [masks[i] for i in rows]) * own.factors()
            end = start + own.observed
            views[rows, start:end], views[rows, end] = block[:, : own.observed], 1
            views[rows, mask : mask + own.actions] = block[:, own.observed :] if own.masked else 1
            start, mask = end + 1, mask + own.actions
        for stranger in np.flatnonzero(~views[:, : self.observed].any(axis=1)).tolist():
            raise ValueError(f"Agent {names[stranger]!r} has none of the team's roles.")
        return views

    def _check(self, values: np.ndarray) -> np.ndarray:
        """Refuse values that `encode` would garble."""
        if self.low is not None and self.high is not None:
            low, high = values.min(), values.max()
            if not self.low <= low <= high <= self.high:
                raise ValueError(
                    f"Observations must lie in [{self.low}, {self.high}], not [{low}, {high}]."
                )
        return values

    def _allowed(self, observation: Any, mask: Any) -> np.ndarray:
        mask = observation.get(MASK_KEY, mask) if isinstance(observation, Mapping) else mask
        mask = np.hstack(mask) if isinstance(mask, tuple) else mask  # One for each part.
        allowed = np.zeros(self.actions, bool) if mask is None else np.asarray(mask, bool)
        if allowed.shape != (self.actions,):
            raise ValueError(f"An {MASK_KEY} must have {self.actions} entries, not {mask!r}.")
        parts = np.split(allowed, np.cumsum(self.parts)[:-1]) if self.controls else [allowed]
        return np.concatenate([p if p.any() else ~p for p in parts])  # One has to be chosen.
