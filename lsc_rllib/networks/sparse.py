"""Sums and products along a list of links, without a row in memory for each link.

Each is the other's gradient. On a GPU, which is fast enough, and for ONNX the rows are written out.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from lsc_rllib.compiled import compiled
from lsc_rllib.structure.links import Links

_MANY = 5000  # Links from which torch's loop is faster, if they come by receiver.


def index(indices: np.ndarray | Tensor, beside: Tensor) -> Tensor:
    """On the device of `beside`. From pinned memory, a copy to a GPU need not wait for it."""
    if isinstance(indices, Tensor) or not beside.is_cuda:
        return torch.as_tensor(indices, device=beside.device)
    return torch.as_tensor(indices).pin_memory().to(beside.device, non_blocking=True)


def link_sums(values: Tensor, links: Links, shares: Tensor | None = None) -> Tensor:
    """[R, M] Σ shares[e] values[senders[e]] over the links e into each receiver."""
    if takes_loops(values):
        return (_Sums.apply if torch.is_grad_enabled() else _sums)(values, links, shares)
    sent = values.index_select(0, index(links.senders, values))
    sent = sent if shares is None else sent * shares[:, None]
    totals = values.new_zeros(links.num_receivers, values.shape[1])
    return totals.scatter_add_(0, index(links.receivers, values)[:, None].expand_as(sent), sent)


def link_dots(keys: Tensor, queries: Tensor, links: Links) -> Tensor:
    """[E] keys[senders[e]] · queries[receivers[e]]."""
    if takes_loops(keys):
        return _Dots.apply(keys, queries, links)
    return (keys[index(links.senders, keys)] * queries[index(links.receivers, keys)]).sum(1)


def takes_loops(values: Tensor) -> bool:
    return values.is_cpu and not torch.compiler.is_exporting()


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, links: Links, shares: Tensor | None) -> Tensor:
        ctx.save_for_backward(values, shares)
        ctx.links = links
        return _sums(values, links, shares)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, Tensor | None]:
        values, shares = ctx.saved_tensors
        of_shares = link_dots(values, grad, ctx.links) if ctx.needs_input_grad[2] else None
        return link_sums(grad, ctx.links.back(len(values)), shares), None, of_shares


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, keys: Tensor, queries: Tensor, links: Links) -> Tensor:
        ctx.save_for_backward(keys, queries)
        ctx.links = links
        dots = keys.new_empty(len(links.senders))
        _multiply(_array(keys), _array(queries), links.senders, links.receivers, dots.numpy())
        return dots

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        keys, queries = ctx.saved_tensors
        of_keys = link_sums(queries, ctx.links.back(len(keys)), grad)
        return of_keys, link_sums(keys, ctx.links, grad), None


def _sums(values: Tensor, links: Links, shares: Tensor | None) -> Tensor:
    rows, (senders, receivers, count) = _array(values), links
    if len(senders) >= _MANY and (receivers[:-1] <= receivers[1:]).all():
        bags = torch.from_numpy(senders), torch.from_numpy(rows)
        starts = torch.from_numpy(receivers.searchsorted(np.arange(count)))
        weights = None if shares is None else shares.detach().to(values.dtype)
        return embedding_bag(*bags, starts, mode="sum", per_sample_weights=weights)
    totals = np.zeros((count, rows.shape[1]), rows.dtype)
    _add(rows, senders, receivers, None if shares is None else _array(shares), totals)
    return torch.from_numpy(totals)


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))  # Twice as fast as torch's.


@compiled
def _add(
    values: np.ndarray,
    senders: np.ndarray,
    receivers: np.ndarray,
    shares: np.ndarray | None,
    totals: np.ndarray,
) -> None:
    for link in range(len(senders)):
        sender, receiver = senders[link], receivers[link]
        share = np.float32(1) if shares is None else shares[link]
        if sender >= len(values) or receiver >= len(totals):
            raise IndexError("A link joins rows that are not there.")
        for k in range(values.shape[1]):
            totals[receiver, k] += share * values[sender, k]


@compiled
def _multiply(
    keys: np.ndarray,
    queries: np.ndarray,
    senders: np.ndarray,
    receivers: np.ndarray,
    dots: np.ndarray,
) -> None:
    for link in range(len(senders)):
        sender, receiver, dot = senders[link], receivers[link], np.float32(0)
        if sender >= len(keys) or receiver >= len(queries):
            raise IndexError("A link joins rows that are not there.")
        for k in range(keys.shape[1]):
            dot += keys[sender, k] * queries[receiver, k]
        dots[link] = dot
