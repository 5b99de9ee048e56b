"""Real radios: what becomes of a message between its sender and its receiver."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from lsc_rllib.envs.world import Agents
from lsc_rllib.networks.offsets import Places
from lsc_rllib.options import Options
from lsc_rllib.structure.links import AllPairs, Links

FLOAT_BITS = 32


class Channel(Options):
    """By default a perfect one. docs/channel.md describes each setting."""

    loss: float = Field(default=0, ge=0, le=1)
    bits: int = Field(default=FLOAT_BITS, ge=1, le=FLOAT_BITS)
    delay: int = Field(default=0, ge=0, le=100)
    max_links: int | None = Field(default=None, ge=2, le=10**9)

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


class Letters(NamedTuple):
    """What one round sent in one step, along E links."""

    messages: Tensor  # [S, M]
    senders: np.ndarray  # [E] among the S.
    addresses: np.ndarray  # [E] see `Air._addresses`.
    rows: np.ndarray  # [E] in the batch of teams.


Mail = tuple[dict[Hashable, list[Letters]], ...]  # On its way: by step, oldest first, and round.


def discard(mail: Mail, rows: np.ndarray) -> Mail:
    """Less what was sent in `rows` [B] bool."""

    def rest(letters: Letters) -> Letters:
        messages, *columns = letters
        return Letters(messages, *(column[~rows[letters.rows]] for column in columns))

    if not (mail and rows.any()):
        return mail
    return tuple({key: [*map(rest, sent)] for key, sent in step.items()} for step in mail)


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


class Air:
    """A channel during one step of a batch of teams. What an agent tells itself is never sent."""

    def __init__(self, channel: Channel, agents: Agents, seed: int, mail: Mail = ()) -> None:
        self.seed = seed
        self.lost = np.zeros(len(agents.ids), np.int64)  # Of each sender's messages.
        self._channel, self._agents, self._mail = channel, agents, mail
        self._rng = np.random.default_rng(seed)
        self._sent: dict[Hashable, list[Letters]] = defaultdict(list)
        self._visits: dict[Hashable, np.ndarray] = defaultdict(lambda: np.zeros_like(self.lost))

    @property
    def mail(self) -> Mail:
        """For the next step."""
        return (*self._mail, self._sent)[-self._channel.delay :] if self._channel.delay else ()

    def drops(self, senders: np.ndarray, receivers: np.ndarray) -> np.ndarray:
        """[E] bool: the messages between these agents that are lost."""
        return (self._rng.random(len(senders)) < self._channel.loss) & (senders != receivers)

    def carry(
        self,
        round: Hashable,
        messages: Tensor,
        places: Places,
        links: Links | AllPairs,
        senders: np.ndarray,
        receivers: np.ndarray,
    ) -> tuple[Tensor, Links | AllPairs]:
        """What arrives, and over which links. `senders` and `receivers` are the nodes' agents."""
        messages = places.leave(quantise(messages, self._channel.bits))
        if not self._channel.acts_on_links:
            return messages, links
        links = links.listed()
        starts, ends = senders[links.senders], receivers[links.receivers]
        dropped = self.drops(starts, ends)
        self.lost += np.bincount(starts[dropped], minlength=len(self.lost))
        if not self._channel.delay:
            return messages, links.only(~dropped)

        addresses, posted = self._addresses(round, receivers), ~dropped & (starts != ends)
        froms, tos, _ = links.only(posted)
        rows = self._agents.rows[ends[posted]]
        self._sent[round].append(Letters(messages, froms, addresses[tos], rows))
        due = self._mail[0].get(round, []) if len(self._mail) == self._channel.delay else []
        return _deliver(due, addresses, messages, links.only(starts == ends))

    def _addresses(self, round: Hashable, receivers: np.ndarray) -> np.ndarray:
        """The same in every step: an agent, and its turn in a round that `tree` holds often."""
        agents, visits = self._agents, self._visits[round]
        visits[receivers] += 1
        slots = agents.ids.astype(np.int64) * len(agents.sizes) + agents.rows
        return slots[receivers] << 24 | visits[receivers]


def _deliver(
    due: list[Letters], addresses: np.ndarray, messages: Tensor, links: Links
) -> tuple[Tensor, Links]:
    """Add the letters for these addresses. One whose agent or role has gone is not read."""
    order, parts = addresses.argsort(), [messages]
    senders, receivers = [links.senders], [links.receivers]
    for letters in due:
        read = np.isin(letters.addresses, addresses)
        senders.append(letters.senders[read] + sum(map(len, parts)))
        receivers.append(order[addresses.searchsorted(letters.addresses[read], sorter=order)])
        parts.append(letters.messages)
    arrived = Links(np.concatenate(senders), np.concatenate(receivers), len(addresses))
    return torch.cat(parts), arrived
