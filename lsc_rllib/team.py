"""A trained team, and the file that holds one. Neither needs Ray or pickle."""

import json
from collections.abc import Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import safetensors
import safetensors.torch
import torch
from numpy.typing import ArrayLike

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents
from lsc_rllib.files import drafting
from lsc_rllib.learning.player import Decider, Player, decide
from lsc_rllib.networks.team_network import Architecture, TeamNetwork
from lsc_rllib.options import Options
from lsc_rllib.structure.cbrp import check_positions

FORMAT = 1
FILE_NAME = "team.safetensors"
_KEY = "lsc_rllib"
Name = TypeVar("Name", bound=Hashable)


class Origin(Options):
    """Where and how a team was trained."""

    env: str
    env_config: dict[str, Any]
    method: str
    steps: int
    seed: int | None


class Team:
    """Acts greedily for any number of agents."""

    def __init__(self, network: TeamNetwork, origin: Origin) -> None:
        self.network = network
        self.origin = origin
        self.decide: Decider = partial(decide, network)
        self.reset()

    @property
    def spaces(self) -> Spaces:
        return self.network.architecture.spaces

    def reset(self) -> None:
        """Forget the cluster heads. Call it when an episode starts."""
        self.heads: set[Any] = set()

    def act(
        self, observations: Mapping[Name, ArrayLike], positions: Mapping[Name, ArrayLike]
    ) -> dict[Name, int]:
        """An action for each agent in `observations`, which must be the team's living agents."""
        # Ties in the election go by name, red_2 before red_10, whatever order the dict has.
        names = sorted(observations, key=lambda name: (len(str(name)), str(name)))
        if not names:
            self.reset()
            return {}
        if missing := observations.keys() - positions.keys():
            raise ValueError(f"Agent {missing.pop()!r} has an observation but no position.")
        try:
            stacked = np.array([observations[name] for name in names], np.float32)
        except ValueError:
            raise ValueError(f"Each observation must have shape {self.spaces.shape}.") from None
        agents = Agents.one_row(
            self.spaces.encode(self.spaces.check(stacked)),
            check_positions([positions[name] for name in names]),  # type: ignore[arg-type]
            np.arange(len(names)),
        )
        decision = self.decide(agents, np.array([name in self.heads for name in names]))
        self.heads = {names[i] for i in np.flatnonzero(decision.heads)}
        return dict(zip(names, decision.actions.tolist(), strict=True))

    def player(self) -> Player:
        return Player(self.decide)

    def check_fits(self, spaces: Spaces, role: str) -> None:
        if spaces != self.spaces:
            raise ValueError(
                f"A team trained on {self.origin.env} has {self.spaces}; {role} has {spaces}."
            )

    def to_bytes(self) -> bytes:
        header = {
            "format": FORMAT,
            "architecture": self.network.architecture.model_dump(mode="json"),
            "origin": self.origin.model_dump(mode="json"),
        }
        return safetensors.torch.save(self.network.state_dict(), {_KEY: json.dumps(header)})

    def save(self, path: str | Path) -> None:
        """Write the team file; a file already there is replaced only by a whole one."""
        with drafting(Path(path).expanduser()) as draft:
            draft.write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with safetensors.safe_open(path, "pt") as file:
                header = json.loads((file.metadata() or {})[_KEY])
                # Cloned, because the file may be replaced while the team plays.
                weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if header["format"] > FORMAT:
                raise ValueError(f"it has format {header['format']}; upgrade lsc-rllib to read it")
            with torch.device("meta"):  # Takes no memory and none of the caller's random numbers.
                network = TeamNetwork(Architecture.parse(header["architecture"]))
            network.load_state_dict(weights, assign=True)
            return cls(network, Origin.parse(header["origin"]))
        except KeyError as missing:
            raise ValueError(f"{path} is not a team file: it has no {missing} entry.") from None
        except (safetensors.SafetensorError, ValueError, TypeError, RuntimeError) as error:
            raise ValueError(f"Cannot read the team file {path}: {error}") from None
