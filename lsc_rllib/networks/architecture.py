"""The description of a team network, as plain data."""

from collections.abc import Callable, Mapping
from math import ceil, inf
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.networks import memory
from lsc_rllib.networks.channel import Channel
from lsc_rllib.networks.topologies import TOPOLOGIES
from lsc_rllib.options import Options, look_up
from lsc_rllib.structure.links import MOST_PAIRED

MOST_STATE = 2**16
PARTS = ("topology", "aggregator", "encoder")
Parts = Mapping[str, Callable[..., Any]]  # A user's own code for any of PARTS.
_Width = Annotated[int, Field(gt=0, le=2**16)]
_Widths = Annotated[tuple[_Width, ...], Field(max_length=64)]


def _known_topology(name: str) -> str:
    look_up("topology", name, TOPOLOGIES)
    return name


class Method(Options):
    """How agents communicate."""

    topology: Annotated[str, AfterValidator(_known_topology)]
    aggregator: Literal["sum", "attention", "custom"] = "sum"
    weights: Literal["learned", "fixed", "random", "equal"] = "learned"  # For an election.
    hops: int = Field(1, ge=1, le=16)  # How often its rounds are held in a step.

    @property
    def elects(self) -> bool:
        return TOPOLOGIES[self.topology].elects

    @property
    def has_heads(self) -> bool:
        return TOPOLOGIES[self.topology].has_heads


class Sizes(Options):
    """The part of an architecture that users set; docs/configuration.md describes each."""

    cluster_radius: float = Field(gt=0, le=1e9)
    layer_norm: bool
    embedding_size: _Width
    message_size: _Width
    hiddens: _Widths
    weight_embedding_size: _Width
    weight_hiddens: _Widths
    offset_wavelength: float | None = Field(default=None, ge=1e-9, le=1e9)
    channel: Channel = Channel()
    dueling: bool = False
    cluster_credit: bool = False
    memory: bool = False
    trail: bool = False
    last_action: bool = False
    normalize_observations: bool = False
    normalize_rewards: bool = False


class Architecture(Method, Sizes):
    """All that it takes to rebuild a network, but for the custom parts, which it only names."""

    encoder: Literal["mlp", "conv", "custom"]
    spaces: Spaces
    value_head: Literal["qmix", "critic", "team_critic"] | None = None
    state_size: int = Field(default=0, ge=0, le=MOST_STATE)  # Of the world's, for that head.
    custom: dict[str, str] = Field(default_factory=dict)

    @property
    def stochastic(self) -> bool:
        """Whether the head gives a distribution's logits, and not action values."""
        return self.value_head in ("critic", "team_critic")

    @property
    def ignores_clusters(self) -> bool:
        """Whether it acts the same whoever is head."""
        perfect = self.channel == Channel() and not self.spaces.radios
        return not self.elects or (self.topology == "sums" and perfect)

    @property
    def credits_clusters(self) -> bool:
        return self.cluster_credit and self.topology != "chain"

    @property
    def radius(self) -> float:
        """Heads of clusters that touch are up to three radii apart, and must reach each other."""
        return min(self.cluster_radius, (self.channel.range or inf) / (3 if self.elects else 1))

    @property
    def lookback(self) -> int:
        """The steps that news is on its way, or where relays make that vary, a guess."""
        far = self.topology == "chain" or self.channel.range or self.channel.max_links
        return self.channel.delay * self.hops * ((12 if far else 3) if self.has_heads else 1)

    @property
    def remembered(self) -> int:
        """The numbers that an agent carries to its next step."""
        return self._memory_and_trail + self.spaces.actions * self.last_action

    def recalled(self, remembered: np.ndarray) -> list[np.ndarray]:
        """Its memory, its trail and its last action, any of which may have no columns."""
        first, second = memory.SIZE * self.memory, self._memory_and_trail
        return [remembered[:, :first], remembered[:, first:second], remembered[:, second:]]

    @property
    def _memory_and_trail(self) -> int:
        return memory.SIZE * self.memory + self.message_size * self.trail

    @property
    def message_bytes(self) -> int:
        return ceil(self.message_size * self.channel.bits / 8)

    def under(self, channel: Mapping[str, Any] | None = None, **changes: Any) -> Self:
        """With these settings of its channel changed, and perhaps its radius."""
        radio = Channel.parse(dict(self.channel) | dict(channel or {}), "channel key")
        return self.parse(dict(self) | changes | {"channel": radio})

    def check_world(self, dimensions: int, team_size: int) -> None:
        if self.offset_wavelength and self.message_size % 2:
            raise ValueError(f"Offsets need an even message_size, not {self.message_size}.")
        if self.trail and not self.offset_wavelength:
            raise ValueError("A trail needs offset_wavelength, and the agents' positions.")
        if self.offset_wavelength and not dimensions:
            raise ValueError("With offset_wavelength set, messages need the agents' positions.")
        if (
            (self.channel.range or self.spaces.radios)
            and not dimensions
            and self.topology != "none"
        ):
            raise ValueError("channel.range and long-range radios need the agents' positions.")
        if TOPOLOGIES[self.topology].needs_positions and not dimensions:
            raise ValueError(
                "This method needs the agents' positions. Put them in infos[agent]['position'], "
                "set position_fn, or choose lsc, idqn, star, fc or tarmac, which need none."
            )
        each_link = self.aggregator != "sum" or self.channel.acts_on_links
        all_pairs = self.topology == "complete" and not (
            self.channel.max_links or self.channel.range
        )
        if all_pairs and each_link and team_size > MOST_PAIRED:
            raise ValueError(
                f"This method or channel acts on every pair of agents, so it takes teams of at "
                f"most {MOST_PAIRED}, not {team_size}. Set channel.max_links."
            )

    def check_same_network(self, saved: Mapping[str, Any]) -> None:
        """Refuse the weights of another architecture. They fit any radius and channel."""
        for key, value in self.parse(saved):
            if key not in ("cluster_radius", "channel", "custom") and value != getattr(self, key):
                raise ValueError(
                    f"The saved network has {key}={value}, but this one has {getattr(self, key)}."
                )
