"""The links over which one round of messages travels."""

from typing import NamedTuple

import numpy as np


class Links(NamedTuple):
    """Link e runs from `senders[e]` to `receivers[e]`."""

    senders: np.ndarray  # [E]
    receivers: np.ndarray  # [E]
    num_receivers: int

    def listed(self) -> "Links":
        return self

    def back(self, num_senders: int) -> "Links":
        return Links(self.receivers, self.senders, num_senders)

    def fan_out(self, num_senders: int) -> np.ndarray:
        return np.bincount(self.senders, minlength=num_senders)


class AllPairs(NamedTuple):
    """A link from each node to every other node of its group, without listing them."""

    groups: np.ndarray  # [nodes], never falling.
    num_groups: int

    @property
    def places(self) -> np.ndarray:
        """[nodes] each one's index within its group."""
        return np.arange(len(self.groups)) - np.searchsorted(self.groups, self.groups)

    def listed(self) -> Links:
        nodes = len(self.groups)
        others = self.fan_out(nodes)
        receivers = np.arange(nodes).repeat(others)
        turns = np.arange(len(receivers)) - (others.cumsum() - others)[receivers]
        places = self.places[receivers]
        return Links(receivers - places + turns + (turns >= places), receivers, nodes)

    def fan_out(self, num_senders: int) -> np.ndarray:
        return np.bincount(self.groups)[self.groups] - 1
