"""A team as separate agents on onnxruntime. Each has its own observation and hears only messages.

lsc export lsc-large --onnx --out pieces
python examples/separate_agents.py pieces
"""

import json
import sys
from math import dist, inf
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

import lsc_rllib  # For the game alone.

UNLIMITED = 10**9


class Message(NamedTuple):
    sender: int
    position: np.ndarray
    content: Any


class Radio(NamedTuple):
    radius: float  # Of a cluster.
    reach: float  # Of a link between long-range radios.
    links: int  # For each agent. A head splits them as follows.
    seats: int
    children: int

    @classmethod
    def of(cls, architecture):
        reach = architecture["channel"]["range"] or inf
        links = architecture["channel"]["max_links"] or UNLIMITED
        for_heads = max(links // 4 * 2, 3) if links >= 4 else 0
        radius = min(architecture["cluster_radius"], reach / 3)
        return cls(radius, reach, links, links - for_heads, max(for_heads - 1, 0))


class Agent:
    """Each `say_` method takes what it has just heard, and gives what to broadcast, or None."""

    def __init__(self, number, pieces, architecture, radio):
        self.number, self.pieces, self.size = number, pieces, architecture["message_size"]
        self.radio, self.radius = radio, radio.radius
        self.most_heads = 1 if architecture["topology"] == "sums" else radio.links
        self.is_head = False
        self.kept = {"memory": np.zeros(64, np.float32), "trail": np.zeros(self.size, np.float32)}
        self.last_action = np.zeros(architecture["spaces"]["actions"], np.float32)

    def run(self, piece):
        session = self.pieces[piece]
        return session.run(
            None, {each.name: self.known[each.name] for each in session.get_inputs()}
        )

    def observe(self, observation, position):
        self.position, self.seats = np.array(position, float), self.radio.seats
        self.known = {
            "observation": observation.ravel(),
            "position": self.position,
            "last_action": self.last_action,
            **self.kept,
        }
        self.known["embedding"], weight_values = self.run("observe")
        self.priority = weight_values.argmax(), -self.number

    def say_head(self, heard):
        return self.priority if self.is_head else None

    def say_resigning(self, heard):
        self.heads = {message.sender for message in heard}
        if self.is_head and any(message.content > self.priority for message in heard):
            self.is_head = False
            return "resigning"

    def say_standing(self, heard):
        self.undecided = not self.heads - {message.sender for message in heard}
        return self.priority if self.undecided else None

    def say_elected(self, heard):
        if self.undecided and all(message.content <= self.priority for message in heard):
            self.is_head = True
            return "elected"

    def say_still_standing(self, heard):
        self.undecided = self.undecided and not heard
        return self.priority if self.undecided else None

    def rank_heads(self, heard):
        """The nearest first. A head is its own."""
        self.leads, self.heads = self.is_head, {self.number} if self.is_head else set()
        self.choices = [] if self.is_head else [m.sender for m in self.nearest_first(heard)]

    def say_asking(self, heard):
        """Where heads pass sums on, it needs only one."""
        self.heads |= {m.sender for m in heard if self.number in m.content}
        self.choices = self.choices if len(self.heads) < self.most_heads else []
        return self.choices.pop(0) if self.choices else None

    def say_admitted(self, heard):
        asking = [m.sender for m in self.nearest_first(heard) if m.content == self.number]
        admitted = asking[: self.seats]
        self.seats -= len(admitted)
        return admitted or None

    def say_left_over(self, heard):
        side = 0.999 * self.radius / len(self.position) ** 0.5
        return None if self.heads else (*self.position // side,)

    def say_up(self, heard):
        """Those that found no seat form clusters with the others in their cell."""
        if cell := self.say_left_over([]):
            others = sorted(message.sender for message in heard if message.content == cell)
            place = others.index(self.number)
            self.heads = {others[place - place % (self.seats + 1)]}
            self.leads = self.number in self.heads
        return self.heads, self.run("send_up")[0]

    def say_across(self, heard):
        self.file(
            "up", [m._replace(content=m.content[1]) for m in heard if self.number in m.content[0]]
        )
        return self.run("send_across")[0] if self.leads else None

    def say_down(self, heard):
        self.file("across", [message for message in heard if message.sender != self.number])
        return self.run("send_down")[0] if self.leads else None

    def act(self, heard):
        self.file("down", [message for message in heard if message.sender in self.heads])
        self.action_values, *remembered = self.run("act")
        for output, value in zip(self.pieces["act"].get_outputs()[1:], remembered, strict=True):
            self.kept[output.name.removeprefix("next_")] = value
        action = int(self.action_values.argmax())
        self.last_action = np.eye(len(self.last_action), dtype=np.float32)[action]
        return action

    def nearest_first(self, heard):
        return sorted(heard, key=lambda m: (dist(m.position, self.position), m.sender))

    def file(self, round, heard):
        contents = np.array([message.content for message in heard], np.float32)
        positions = np.array([message.position for message in heard])
        self.known[f"{round}_messages"] = contents.reshape(-1, self.size)
        self.known[f"{round}_positions"] = positions.reshape(-1, len(self.position))


def reaches(a, b, far):
    both = far and a.long_range and b.long_range
    return dist(a.position, b.position) < (a.radio.reach if both else a.radius)


def broadcast(agents, say, inboxes, far=False):
    """The air: all speak at once, and whoever is in reach hears, the speaker too."""
    said = [(agent, say(agent, inbox)) for agent, inbox in zip(agents, inboxes, strict=True)]
    return [
        [Message(a.number, a.position, m) for a, m in said if m is not None and reaches(a, b, far)]
        for b in agents
    ]


def grow_trees(heads):
    """(child, parent) pairs. In turn, each head of a tree adopts some that it can reach."""
    free, pairs = [*heads], []
    while free:
        for head in (tree := [free.pop(0)]):
            reached = [other for other in free if reaches(head, other, far=True)]
            if head.radio.reach < inf:
                reached.sort(key=lambda other: dist(head.position, other.position))
            for child in reached[: head.radio.children]:
                free.remove(child)
                tree.append(child)
                pairs.append((child, head))
    return pairs


def relay(agents, inboxes):
    """Heads add up towards their tree's root, and pass the total back. Gives new inboxes."""
    own = {agent: agent.say_across(inbox) for agent, inbox in zip(agents, inboxes, strict=True)}
    sums = {agent: own[agent] for agent in agents if agent.leads}
    for child, parent in reversed(pairs := grow_trees(sums)):
        sums[parent] = sums[parent] + sums[child]
    for child, parent in pairs:
        sums[child] = sums[parent]
    return [[Message(-1, 0 * a.position, sums[a] - own[a])] if a.leads else [] for a in agents]


def step(agents, relays):
    """From agents that have observed to their actions."""
    heard = [[] for _ in agents]
    for say in (Agent.say_head, Agent.say_resigning, Agent.say_standing):
        heard = broadcast(agents, say, heard)
    while any(heard):  # Until the air is silent.
        for say in (Agent.say_elected, Agent.say_still_standing):
            heard = broadcast(agents, say, heard)
    for agent, inbox in zip(agents, broadcast(agents, Agent.say_head, heard), strict=True):
        agent.rank_heads(inbox)
    while any(heard := broadcast(agents, Agent.say_asking, heard)):
        heard = broadcast(agents, Agent.say_admitted, heard)
    for say in (Agent.say_left_over, Agent.say_up):
        heard = broadcast(agents, say, heard)
    heard = relay(agents, heard) if relays else broadcast(agents, Agent.say_across, heard, far=True)
    heard = broadcast(agents, Agent.say_down, heard)
    return [agent.act(inbox) for agent, inbox in zip(agents, heard, strict=True)]


def play(folder, seed=0):
    """One episode. Each step yields the agents, what they were given, their actions and reward."""
    about = json.loads((folder / "team.json").read_bytes())
    architecture, origin = about["architecture"], about["origin"]
    if (
        architecture["topology"] not in ("hierarchy", "sums")
        or architecture["weights"] != "learned"
    ):
        sys.exit(f"This example is for lsc and lsc-att, not {origin['method']}.")
    radio = Radio.of(architecture)
    relays = radio.reach < inf or radio.links < UNLIMITED
    layers = architecture["topology"] == "hierarchy" and architecture["offset_wavelength"]
    if relays and (
        layers or architecture["aggregator"] != "sum" or not architecture["channel"]["relays"]
    ):
        sys.exit("This example relays plain sums. Train with lossless=true.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    pieces = {f.stem: onnxruntime.InferenceSession(f, options) for f in folder.glob("*.onnx")}
    env = lsc_rllib.make_env(origin["env"], **origin["env_config"])
    observations, infos = env.reset(seed=seed)
    team = {
        name: Agent(i, pieces, architecture, radio) for i, name in enumerate(env.possible_agents)
    }
    while env.agents:
        living = {name: team[name] for name in env.agents}
        given = {name: (observations[name], infos[name]["position"]) for name in living}
        for name, agent in living.items():
            agent.observe(*given[name])
            agent.long_range = infos[name].get("long_range", True)
        chosen = step(living.values(), relays)
        actions = dict(zip(living, chosen, strict=True))
        observations, rewards, _, _, infos = env.step(actions)
        yield living, given, actions, sum(rewards.values())


if __name__ == "__main__":
    total = 0
    for time, (living, _, _, reward) in enumerate(play(Path(sys.argv[1]))):
        total += reward
        heads = sum(agent.is_head for agent in living.values())
        print(f"Step {time}: {len(living)} agents, {heads} heads, return {total:.0f}")
