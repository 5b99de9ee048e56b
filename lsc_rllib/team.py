"""A trained team, and the file that holds one. Neither needs Ray or pickle."""

import json
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from itertools import filterfalse
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors
import safetensors.torch
import torch
from numpy.typing import ArrayLike
from pydantic import Field, PositiveInt, field_serializer

from lsc_rllib.envs.spaces import MASK_KEY, Spaces, each_of
from lsc_rllib.envs.world import Agents, Opponent, name_order
from lsc_rllib.files import drafting
from lsc_rllib.learning.acting import Decision, act
from lsc_rllib.learning.state import TeamState
from lsc_rllib.learning.trace import Trace
from lsc_rllib.migrations import FORMAT, upgrade_header, upgrade_parameters
from lsc_rllib.networks.architecture import Architecture, Parts
from lsc_rllib.networks.features import FirstLayer
from lsc_rllib.networks.outline import check_size, outline
from lsc_rllib.networks.team_network import TeamNetwork
from lsc_rllib.options import Options
from lsc_rllib.plain import decode, encode
from lsc_rllib.structure.cbrp import check_positions
from lsc_rllib.threads import use_threads

_MOST_HEADER = 10**7  # Bytes.
FILE_NAME = "team.safetensors"
_KEY = "lsc_rllib"


class Origin(Options):
    """Where and how a team was trained."""

    env: str
    env_config: dict[str, Any]
    method: str
    steps: int
    seed: int | None
    policy: str = "default_policy"
    plays: tuple[str, ...] = ()  # The environment's teams that it was trained as.
    dimensions: int = Field(default=2, ge=0, le=1024)  # Of a position there.
    teams: str | dict[str, list[Any]] | None = None
    max_episode_steps: PositiveInt | None = None
    info_measures: tuple[str, ...] = ()
    copies: PositiveInt | None = None  # Of the environment, that training had open at once.
    position_fn: str | None = None  # These two by name.
    team_fn: str | None = None

    @field_serializer("env_config", "teams", when_used="json")
    def _encoded(self, value: Any) -> Any:
        return encode(value) if isinstance(value, dict) else value


class Header(Options):
    format: int
    architecture: Architecture
    origin: Origin


class Team:
    """Acts greedily for any number of agents."""

    def __init__(self, network: TeamNetwork, origin: Origin, file: Path | None = None) -> None:
        self.network, self.origin, self.file = network.eval(), origin, file
        for module in network.modules():
            if isinstance(module, FirstLayer):
                module.settle()
        self._rng = np.random.default_rng(0)  # For drawn weights and lost messages.
        self.reset()

    @property
    def spaces(self) -> Spaces:
        return self.network.architecture.spaces

    def with_channel(self, **changes: Any) -> Team:
        """The same team on the channel that it has, with these settings changed."""
        network = copy(self.network)
        network.architecture = network.architecture.under(changes)
        return Team(network, self.origin, self.file)

    def reset(self) -> None:
        """Forget the heads, memory and delayed messages. Call it when an episode starts."""
        self._state, self._ids = TeamState(), dict[Any, int]()
        self.trace = Trace([], None)

    @property
    def heads(self) -> set[Any]:
        return self.trace.heads

    def act[Name: Hashable](
        self,
        observations: Mapping[Name, Any],
        positions: Mapping[Name, ArrayLike] | None = None,
        masks: Mapping[Name, ArrayLike] | None = None,
        long_range: Mapping[Name, bool] | None = None,
    ) -> dict[Name, Any]:
        """An action for each agent in `observations`, which must be the team's living agents.

        `positions` may be left out for a method that needs none, and `masks` unless the
        environment gives action masks apart from its observations. `long_range` is as in its infos.
        """
        names = sorted(observations, key=name_order)
        if not names:
            self._state, self.trace = self._state.of(Agents.nobody(self.spaces)), Trace([], None)
            return {}
        spaces = [role.spaces for role in self.spaces.roles] or [self.spaces]
        sample = [observations[name] for name in (names if self.spaces.roles else names[:1])]
        given = masks or any(isinstance(each, Mapping) and MASK_KEY in each for each in sample)
        if (trained := any(each.masked for each in spaces)) != bool(given):
            raise ValueError(
                f"This team was trained {'with' if trained else 'without'} action masks."
            )
        places = np.zeros((len(names), 0))
        if positions is not None:
            if missing := observations.keys() - positions.keys():
                raise ValueError(f"Agent {missing.pop()!r} has an observation but no position.")
            places = check_positions([positions[name] for name in names])  # type: ignore[arg-type]
        elif self.origin.dimensions and not self.network.architecture.ignores_clusters:
            raise ValueError("This method needs the agents' positions, as it had in training.")
        self.network.architecture.check_world(places.shape[1], len(names))
        views = self.spaces.pack(
            [observations[name] for name in names],
            [*map(masks.get, names)] if masks else None,
            names,
            [long_range.get(name, False) for name in names] if long_range is not None else None,
        )
        for name in filterfalse(self._ids.__contains__, names):
            self._ids[name] = len(self._ids)
        ids = np.fromiter(map(self._ids.__getitem__, names), np.int64)
        decision, self._state = self.step(
            Agents.one_row(views, places, ids), self._state, self._rng
        )
        self.trace = Trace(names, decision)
        actions = each_of(self.spaces.own_actions(decision.actions, names))
        return dict(zip(names, actions, strict=True))

    def step(
        self, agents: Agents, state: TeamState, rng: np.random.Generator
    ) -> tuple[Decision, TeamState]:
        """As an `Actor`."""
        threads = torch.get_num_threads()
        # More gain a small network nothing, and on a busy machine they wait 100 times as long.
        use_threads(1 if self.network.architecture.encoder == "mlp" else threads)
        try:
            return act(self.network, agents, state, rng)
        finally:
            torch.set_num_threads(threads)

    def opponent(self) -> Opponent:
        state = TeamState()

        def play(agents: Agents, fresh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            nonlocal state
            decision, state = self.step(agents, state.reset(fresh), rng)
            return decision.actions

        return play

    def check_fits(self, spaces: Spaces, role: str) -> None:
        self.spaces.check_same(spaces, f"A team trained on {self.origin.env}", role)

    def header(self) -> bytes:
        header = Header(format=FORMAT, architecture=self.network.architecture, origin=self.origin)
        return header.model_dump_json().encode()

    def to_bytes(self) -> bytes:
        weights = {name: w.contiguous().clone() for name, w in self.network.state_dict().items()}
        return safetensors.torch.save(weights, {_KEY: self.header().decode()})

    def save(self, path: str | Path) -> None:
        """Write the team file; a file already there is replaced only by a whole one."""
        with drafting(Path(path).expanduser()) as draft:
            draft.write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: Path, parts: Parts | None = None) -> Self:
        header = read_header(path)
        with _reading(path) as file:
            # Cloned, because the file may be replaced while the team plays.
            weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if not is_sound(path):
                raise ValueError("its weights hold NaN or infinity, so its training had diverged")
            if parts:  # A user's module may make tensors that are not saved.
                check_size(header.architecture, sum(map(torch.numel, weights.values())))
                with torch.device("cpu"), torch.random.fork_rng([]):
                    network = TeamNetwork(header.architecture, parts)
            else:
                network = outline(header.architecture)
            network.load_state_dict(upgrade_parameters(weights), assign=True)
        return cls(network, header.origin, path)


def is_sound(path: Path) -> bool:
    with _reading(path) as file:
        return all(file.get_tensor(name).isfinite().all() for name in file.keys())  # noqa: SIM118


def file_name(policy: str) -> str:
    """Of one of a run's several teams. `FILE_NAME` repeats the first that is trained."""
    return f"team-{policy}.safetensors"


def read_header(path: Path) -> Header:
    with _reading(path) as file:
        if len(text := (file.metadata() or {})[_KEY]) > _MOST_HEADER:
            raise ValueError(f"its metadata is longer than {_MOST_HEADER:,} bytes")
        return Header.parse(decode(upgrade_header(json.loads(text))), "entry")


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            yield file
    except KeyError as missing:
        raise ValueError(f"{path} is not a team file: it has no {missing} entry.") from None
    except (safetensors.SafetensorError, ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"Cannot read the team file {path}: {error}") from None
