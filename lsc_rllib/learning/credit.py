"""What the weight generator learns from, where some agents make better heads than others."""

import numpy as np

from lsc_rllib.learning.replay import Transitions
from lsc_rllib.networks.team_network import TeamNetwork

_INDIFFERENCE = 0.02  # Of the credit's deviation.


def with_cluster_credit(network: TeamNetwork, batch: Transitions) -> Transitions:
    """Each agent is paid its cluster's lead, as if it had chosen the role that it got.

    A weight seldom decides an election, so its own effect is lost in the noise. A role's is not:
    heads teach the value of weight 2, and members that of 0. Some of both teach that of 1, with a
    small bonus, so that an agent that is as good as its heads still outranks one that is worse.
    """
    if not (network.generator and network.architecture.credits_clusters):
        return batch
    now = batch.now
    credit, either = _leads(network, batch), np.arange(len(now.heads)) % 3 == 0
    credit += either * _INDIFFERENCE * credit.std()
    roles = now._replace(weights=np.where(either, 1, 2 * now.heads))
    return batch._replace(now=roles, returns=credit.astype(np.float32))


def _leads(network: TeamNetwork, batch: Transitions) -> np.ndarray:
    """[N] the mean return in each agent's clusters, less that in the rest of its team."""
    agents, returns = batch.now.agents, batch.returns
    up, *_ = network.wire(agents, network.neighbourhood(agents), batch.now.heads).rounds
    members, clusters, _ = up.links.listed()
    members, teams = up.senders[members], agents.rows[up.receivers]
    sums, sizes = np.bincount(clusters, returns[members]), np.bincount(clusters)
    # The batch's mean counts as one more teammate, since a cluster may be the whole team.
    rest = np.bincount(teams, sums)[teams] - sums + returns.mean()
    leads = sums / sizes - rest / (np.bincount(teams, sizes)[teams] - sizes + 1)
    memberships = np.bincount(members, minlength=len(returns)).clip(1)
    return np.bincount(members, leads[clusters], len(returns)) / memberships
