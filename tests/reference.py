"""Slow, literal versions of the rules in docs/algorithm.md, for one team."""

from math import dist, pi

import torch

from lsc_rllib.networks.exchange import Attention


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


def turned(message, offset, wavelength):
    """In two dimensions."""
    pairs = message.view(-1, 2)
    k = torch.arange(len(pairs), dtype=message.dtype)
    bearings, lengths = k * pi * (3 - 5**0.5), wavelength * 10 ** (k / k[-1])
    angles = 2 * pi * (offset[0] * bearings.cos() + offset[1] * bearings.sin()) / lengths
    (x, y), cos, sin = pairs.T, angles.cos(), angles.sin()
    return torch.stack([x * cos - y * sin, x * sin + y * cos], 1).flatten()


def heard(round, senders, state, offsets, wavelength):
    """What one receiver makes of its links, with one network call for each."""
    messages = [round.message(torch.cat(sender)) for sender in senders]
    if wavelength:
        messages = [turned(*link, wavelength) for link in zip(messages, offsets, strict=True)]
    shares = [1] * len(messages)
    if isinstance(round.aggregate, Attention) and messages:
        query, key = round.aggregate.query, round.aggregate.key
        shares = torch.stack([query(state) @ key(message) / 4 for message in messages]).softmax(0)
    total = torch.zeros_like(round.message[0].bias)
    return round.norm(sum((s * m for s, m in zip(shares, messages, strict=True)), total))


def action_values(method, network, views, positions, is_head):
    """The Q-values, and every (sender, receiver) between which a message went."""
    net, radius = next(iter(network.trunk.hops), None), network.architecture.cluster_radius
    everyone = range(len(views))
    heads = [i for i in everyone if is_head[i]]
    v = [network.trunk.encoder(network.features(views[i : i + 1]))[0] for i in everyone]
    sent = []

    def near(j, among=everyone):
        return [i for i in among if dist(positions[i], positions[j]) < radius]

    def receive(round, j, senders, inputs, state):
        sent.extend((i, j) for i in senders if i != j)
        known = [[each[i] for each in inputs] for i in senders]
        offsets = [(positions[i] - positions[j]).tolist() for i in senders]
        return heard(round, known, state, offsets, network.architecture.offset_wavelength)

    def others(j, among):
        return [i for i in among if i != j]

    if method == "idqn":
        return network.head(torch.stack(v)), sent
    if method.startswith("lsc"):
        c, g = {}, {}
        for j in heads:
            c[j] = net.cluster_view(torch.cat([receive(net.up, j, near(j), [v], v[j]), v[j]]))
        for j in heads:
            across = receive(net.across, j, others(j, heads), [c, v], c[j])
            g[j] = net.global_view(torch.cat([across, c[j]]))
        h = [receive(net.down, j, near(j, heads), [g, c, v], v[j]) for j in everyone]
    elif method == "star":
        c = [net.cluster_view(torch.cat([receive(net.up, 0, everyone, [v], v[0]), v[0]]))]
        h = [receive(net.down, j, [0], [c, v], v[j]) for j in everyone]
    elif method == "tree":
        h = [net.start(each) for each in v]
        for group in map(near, heads):
            got = {j: receive(net.round, j, others(j, group), [h], h[j]) for j in group}
            h = [net.update(torch.cat([got[j], h[j]])) if j in got else h[j] for j in everyone]
    else:
        h, reach = v, near if method in ("nbor", "dgn") else lambda _: everyone
        for hop in network.trunk.hops:
            got = [receive(hop.round, j, others(j, reach(j)), [h], h[j]) for j in everyone]
            h = [hop.update(torch.cat([got[j], h[j]])) for j in everyone]
    return torch.stack([network.head(torch.cat([v[j], h[j]])) for j in everyone]), sent
