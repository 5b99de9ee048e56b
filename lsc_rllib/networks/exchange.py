"""One round of communication: the only way in which one agent's values reach another."""

import torch
from torch import Tensor

from lsc_rllib.structure.links import AllPairs, Links


def exchange(messages: Tensor, links: Links | AllPairs) -> Tensor:
    """From each sender's message [senders, M], the sum that each receiver gets [receivers, M]."""
    device, width = messages.device, messages.shape[1]
    if isinstance(links, AllPairs):
        groups = torch.as_tensor(links.groups, device=device)
        totals = messages.new_zeros(links.num_groups, width).index_add_(0, groups, messages)
        return totals.index_select(0, groups) - messages
    sent = messages.index_select(0, torch.as_tensor(links.senders, device=device))
    receivers = torch.as_tensor(links.receivers, device=device)
    return messages.new_zeros(links.num_receivers, width).index_add_(0, receivers, sent)
