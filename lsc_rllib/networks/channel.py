"""Real radios: what becomes of a message between its sender and its receiver."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from lsc_rllib.envs.world import Agents
from lsc_rllib.networks.rotary import Rotary
from lsc_rllib.options import Options
from lsc_rllib.structure.graph import Round
from lsc_rllib.structure.links import AllPairs, Links, find, spans

FLOAT_BITS = 32
_NEVER_DRAWN = np.random.default_rng(0)  # Making one for each pass would show in small teams.


class Channel(Options):
    """By default a perfect one. docs/channel.md describes each setting."""

    loss: float = Field(default=0, ge=0, le=1)
    bits: int = Field(default=FLOAT_BITS, ge=1, le=FLOAT_BITS)
    delay: int = Field(default=0, ge=0, le=100)
    max_links: int | None = Field(default=None, ge=2, le=10**9)
    range: float | None = Field(default=None, ge=1e-9, le=1e9)
    relays: bool = True

    @model_validator(mode="before")
    @classmethod
    def _none_is_perfect(cls, given: Any) -> Any:
        if isinstance(given, Mapping | None):
            perfect = {key: field.default for key, field in cls.model_fields.items()}
            return {k: perfect.get(k) if v is None else v for k, v in (given or {}).items()}
        return given

    @property
    def acts_on_links(self) -> bool:
        return bool(self.loss or self.delay)

    @property
    def alters_messages(self) -> bool:
        return self.acts_on_links or self.bits < FLOAT_BITS


class Packets(NamedTuple):
    """What one round sent in one step, along E links."""

    messages: Tensor  # [S, M]
    addresses: np.ndarray  # [R] see `ChannelState._addresses`.
    senders: np.ndarray  # [E] among the S.
    receivers: np.ndarray  # [E] among the R.
    rows: np.ndarray  # [E] in the batch of teams.


InFlight = tuple[dict[Hashable, list[Packets]], ...]  # By step, oldest first, and round.


def discard(in_flight: InFlight, rows: np.ndarray) -> InFlight:
    """Less what was sent in `rows` [B] bool."""

    def rest(packets: Packets) -> Packets:
        messages, addresses, *columns = packets
        return Packets(messages, addresses, *(column[~rows[packets.rows]] for column in columns))

    if not (in_flight and rows.any()):
        return in_flight
    return tuple({key: [*map(rest, sent)] for key, sent in step.items()} for step in in_flight)


def quantise(messages: Tensor, bits: int) -> Tensor:
    """Round x ≥ 0 so that x ÷ (1 + x) is a multiple of 2^-bits. The gradient goes straight through.

    The levels are fixed, so no scale is sent, and they are finest near 0, where most numbers are.
    """
    if bits == FLOAT_BITS:
        return messages
    levels = 2**bits
    top = min(levels - 1, 2**20)  # Past that, x ÷ (1 + x) may round to 1.
    kept = messages.masked_fill(messages > top, top)  # `clamp` passes no gradient at the top level.
    plain = kept.detach()
    codes = (plain / (1 + plain) * levels).round()
    return codes / (levels - codes) + (kept - plain)


def quantise_sum(sums: Tensor, bits: int) -> Tensor:
    """A sum has any size and sign, so its levels are spread evenly over ± its largest number."""
    if bits == FLOAT_BITS:
        return sums
    plain, half = sums.detach(), (2 ** min(bits, 20) - 1) / 2
    size = plain.abs().amax(1, keepdim=True)
    codes = ((plain / (size + (size == 0)) + 1) * half).round()
    return (codes / half - 1) * size + (sums - plain)


class ChannelState:
    """A channel during one step of a batch of teams. What an agent tells itself is never sent."""

    def __init__(
        self,
        channel: Channel,
        agents: Agents,
        seed: int,
        in_flight: InFlight = (),
        earlier: np.ndarray | None = None,
    ) -> None:
        """In learning, a batch holds the earlier steps too: see `_arrive`."""
        self._seed, self._earlier = seed, earlier
        self.sent: list[Tensor] = []  # The messages of each round.
        self.lost = np.zeros(len(agents.ids), np.int64)  # Of each sender's messages.
        self._channel, self._agents, self._in_flight = channel, agents, in_flight
        self._rng = np.random.default_rng(seed) if channel.acts_on_links else _NEVER_DRAWN
        self._posted: dict[Hashable, list[Packets]] = defaultdict(list)
        self._visits: dict[Hashable, np.ndarray] = defaultdict(lambda: np.zeros_like(self.lost))

    @property
    def in_flight(self) -> InFlight:
        """For the next step."""
        return (
            (*self._in_flight, self._posted)[-self._channel.delay :] if self._channel.delay else ()
        )

    def again(self) -> ChannelState:
        """For another pass over the same step, which loses the same messages."""
        return ChannelState(self._channel, self._agents, self._seed, self._in_flight, self._earlier)

    def drops(self, senders: np.ndarray, receivers: np.ndarray) -> np.ndarray:
        """[E] bool: the messages between these agents that are lost."""
        return (self._rng.random(len(senders)) < self._channel.loss) & (senders != receivers)

    def encode(self, messages: Tensor) -> Tensor:
        return quantise(messages, self._channel.bits)

    def encode_sum(self, sums: Tensor) -> Tensor:
        return quantise_sum(sums, self._channel.bits)

    def carry(
        self, key: Hashable, messages: Tensor, rotary: Rotary, round: Round
    ) -> tuple[Tensor, Links | AllPairs]:
        """What arrives, and over which links. `key` is the round's, in every step."""
        self.sent.append(messages)
        messages, (senders, receivers, links, _) = rotary.leave(messages), round
        if not self._channel.acts_on_links:
            return messages, links
        links = links.listed()
        starts, ends = senders[links.senders], receivers[links.receivers]
        dropped = self.drops(starts, ends)
        self.lost += np.bincount(starts[dropped], minlength=len(self.lost))
        if not self._channel.delay:
            return messages, links.only(~dropped)

        posted = ~dropped & (starts != ends)
        if self._earlier is not None:
            return messages, self._arrive(links.only(posted), links.only(starts == ends), receivers)
        addresses = self._addresses(key, receivers)
        froms, tos, _ = links.only(posted)
        rows = self._agents.rows[ends[posted]]
        self._posted[key].append(Packets(messages, addresses, froms, tos, rows))
        due = self._in_flight[0].get(key, []) if len(self._in_flight) == self._channel.delay else []
        return _deliver(due, addresses, messages, links.only(starts == ends))

    def _arrive(self, posted: Links, loops: Links, receivers: np.ndarray) -> Links:
        """Each receiver gets what was posted to its own row of `delay` steps before, if any."""
        assert self._earlier is not None
        nodes = np.full(len(self._earlier) + 1, len(receivers))
        nodes[receivers] = np.arange(len(receivers))
        then, counts = nodes[self._earlier[receivers]], posted.back(0).fan_out(len(receivers) + 1)
        order = posted.receivers.argsort(kind="stable")
        due = order[spans((counts.cumsum() - counts)[then], counts[then])]
        ends = np.arange(len(receivers)).repeat(counts[then])
        senders = np.append(loops.senders, posted.senders[due])
        return Links(senders, np.append(loops.receivers, ends), len(receivers))

    def _addresses(self, key: Hashable, receivers: np.ndarray) -> np.ndarray:
        """The same in every step: an agent, and its turn in a round that `tree` holds often."""
        agents, visits = self._agents, self._visits[key]
        visits[receivers] += 1
        slots = agents.ids.astype(np.int64) * len(agents.sizes) + agents.rows
        return slots[receivers] << 24 | visits[receivers]


def _deliver(
    due: list[Packets], addresses: np.ndarray, messages: Tensor, links: Links
) -> tuple[Tensor, Links]:
    """Add the packets for these addresses. One whose agent or role has gone is not read."""
    parts, senders, receivers = [messages], [links.senders], [links.receivers]
    for packets in due:
        readers = find(packets.addresses, addresses)[packets.receivers]
        senders.append(packets.senders[readers >= 0] + sum(map(len, parts)))
        receivers.append(readers[readers >= 0])
        parts.append(packets.messages)
    arrived = Links(np.concatenate(senders), np.concatenate(receivers), len(addresses))
    return torch.cat(parts), arrived
