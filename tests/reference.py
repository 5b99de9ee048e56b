"""Slow, literal versions of the rules in docs/algorithm.md, for one team."""

from math import dist

import torch


def elect(positions, weights, radius, previous):
    everyone = range(len(positions))

    def neighbours(i):
        return {j for j in everyone if j != i and dist(positions[i], positions[j]) < radius}

    def outranks(i, j):
        return weights[i] > weights[j] or (weights[i] == weights[j] and i < j)

    heads = {
        i
        for i in everyone
        if previous[i] and not any(previous[j] and outranks(j, i) for j in neighbours(i))
    }
    undecided = {i for i in everyone if i not in heads and not neighbours(i) & heads}
    while undecided:
        winners = {i for i in undecided if all(outranks(i, j) for j in neighbours(i) & undecided)}
        heads |= winners
        undecided -= winners.union(*map(neighbours, winners))
    return [i in heads for i in everyone]


def action_values(network, features, positions, is_head):
    """One network call for each link."""
    hierarchy, arch = network.q.hierarchy, network.architecture
    everyone = range(len(features))
    heads = [i for i in everyone if is_head[i]]

    def in_range(i, j):
        return dist(positions[i], positions[j]) < arch.cluster_radius

    def receive(step, senders):
        total = torch.zeros(arch.message_size)
        for sender in senders:
            total = total + step.message(torch.cat(sender))
        return step.norm(total)

    v = [network.q.encoder(features[i : i + 1])[0] for i in everyone]
    c, g, q = {}, {}, []
    for j in heads:
        heard = receive(hierarchy.up, [[v[i]] for i in everyone if in_range(i, j)])
        c[j] = hierarchy.cluster_view(torch.cat([heard, v[j]]))
    for j in heads:
        heard = receive(hierarchy.across, [[c[i], v[i]] for i in heads if i != j])
        g[j] = hierarchy.global_view(torch.cat([heard, c[j]]))
    for j in everyone:
        heard = receive(hierarchy.down, [[g[i], c[i], v[i]] for i in heads if in_range(i, j)])
        q.append(network.q.head(torch.cat([v[j], heard])))
    return torch.stack(q)
