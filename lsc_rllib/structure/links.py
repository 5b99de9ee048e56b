"""The links over which one round of messages travels."""

from typing import NamedTuple

import numpy as np


class Links(NamedTuple):
    """Link e runs from `senders[e]` to `receivers[e]`."""

    senders: np.ndarray  # [E]
    receivers: np.ndarray  # [E]
    num_receivers: int


class AllPairs(NamedTuple):
    """A link from each node to every other node of its group, without listing them."""

    groups: np.ndarray  # [nodes]
    num_groups: int
