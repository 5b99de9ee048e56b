"""Each topology: how it links agents, and the module that passes messages along those links."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from torch import nn

from lsc_rllib.networks.passing import Flat, Hierarchy, Relay, Star, Sums
from lsc_rllib.structure import chain, clusters, flat
from lsc_rllib.structure.graph import Graph


class Topology(NamedTuple):
    wire: Callable[..., Graph]  # From a `Layout`.
    passing: Callable[[int, int, Any], nn.Module] | None
    elects: bool = False
    has_heads: bool = False
    needs_positions: bool = False


TOPOLOGIES = {
    "none": Topology(flat.silence, None),
    "hierarchy": Topology(clusters.hierarchy, Hierarchy, True, True),
    "sums": Topology(partial(clusters.hierarchy, one_head=True), Sums, True, True),
    "chain": Topology(chain.chain, Relay, True, True, needs_positions=True),
    "star": Topology(clusters.star, Star, has_heads=True),
    "complete": Topology(flat.complete, Flat),
    "neighbours": Topology(flat.neighbours, Flat, needs_positions=True),
    "custom": Topology(flat.custom, Flat),
}
TOPOLOGIES["layers"] = TOPOLOGIES["hierarchy"]
