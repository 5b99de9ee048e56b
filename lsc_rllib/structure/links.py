"""The links over which one round of messages travels."""

from typing import NamedTuple

import numpy as np

from lsc_rllib.compiled import compiled

MOST_PAIRED = 4096  # Nodes in a group whose every pair takes memory.


def places_in(groups: np.ndarray) -> np.ndarray:
    """Each one's index within its group, for `groups` that never fall."""
    return np.arange(len(groups)) - groups.searchsorted(groups)


def find(wanted: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where each is among `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    order = keys.argsort()
    places = order[keys[order].searchsorted(wanted) % len(keys)]
    return np.where(keys[places] == wanted, places, -1)


def spans(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges of these starts and sizes, one after another."""
    offsets = (starts - sizes.cumsum() + sizes).repeat(sizes)
    return offsets + np.arange(len(offsets))


class Links(NamedTuple):
    """Link e runs from `senders[e]` to `receivers[e]`."""

    senders: np.ndarray  # [E]
    receivers: np.ndarray  # [E]
    num_receivers: int

    def listed(self) -> Links:
        return self

    def back(self, num_senders: int) -> Links:
        return Links(self.receivers, self.senders, num_senders)

    def fan_out(self, num_senders: int) -> np.ndarray:
        return np.bincount(self.senders, minlength=num_senders)

    def only(self, chosen: np.ndarray) -> Links:
        return Links(self.senders[chosen], self.receivers[chosen], self.num_receivers)

    def within(self, sender_room: np.ndarray, receiver_room: np.ndarray) -> Links:
        """Each link in turn, if both ends have room left. It uses that room up."""
        return self.only(_admit(self.senders, self.receivers, sender_room, receiver_room))


class AllPairs(NamedTuple):
    """A link from each node to every other node of its group, without listing them."""

    groups: np.ndarray  # [nodes], never falling.
    num_groups: int

    @property
    def places(self) -> np.ndarray:
        return places_in(self.groups)

    def largest(self) -> int:
        """For what takes memory for every pair, so a group past the limit is refused."""
        if (size := int(np.bincount(self.groups).max(initial=1))) > MOST_PAIRED:
            raise ValueError(
                f"Attention, loss and delay act on each link, so at most {MOST_PAIRED} can all "
                f"talk to each other, not {size}. Set channel.max_links."
            )
        return size

    def listed(self) -> Links:
        return self.ring(self.largest())

    def ring(self, most: int | np.ndarray) -> Links:
        """At `most` links for each node: to those next to it in its group, as if in a circle."""
        others = self.fan_out(len(self.groups))
        degrees = np.where(others <= most, others, most // 2 * 2)
        senders = _in_turn(self.places, others + 1, degrees)
        receivers = np.arange(len(others)).repeat(degrees)
        return Links(senders, receivers, len(others))

    def fan_out(self, num_senders: int) -> np.ndarray:
        return np.bincount(self.groups)[self.groups] - 1


@compiled
def _in_turn(places: np.ndarray, sizes: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """For each node, so many others of its circle: the next, the one before, the next but one."""
    others, link = np.empty(degrees.sum(), np.int64), 0
    for node in range(len(places)):
        for turn in range(degrees[node]):
            step = (turn // 2 + 1) * (1 - turn % 2 * 2)
            others[link] = node - places[node] + (places[node] + step) % sizes[node]
            link += 1
    return others


@compiled
def _admit(
    senders: np.ndarray, receivers: np.ndarray, sender_room: np.ndarray, receiver_room: np.ndarray
) -> np.ndarray:
    kept = np.zeros(len(senders), np.bool_)
    for link in range(len(senders)):
        if sender_room[senders[link]] > 0 and receiver_room[receivers[link]] > 0:
            sender_room[senders[link]] -= 1
            receiver_room[receivers[link]] -= 1
            kept[link] = True
    return kept
