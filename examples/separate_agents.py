"""A team as separate agents on onnxruntime. Each has its own observation and hears only messages.

lsc export lsc-large --onnx --out pieces
python examples/separate_agents.py pieces
"""

import json
import sys
from math import dist
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

import lsc_rllib  # For the game alone.


class Message(NamedTuple):
    sender: int
    position: np.ndarray
    content: Any


class Agent:
    """Each `say_` method takes what it has just heard, and gives what to broadcast, or None."""

    def __init__(self, number, pieces, architecture):
        self.number, self.pieces, self.size = number, pieces, architecture["message_size"]
        self.one_head = architecture["topology"] == "sums"
        self.is_head, self.memory = False, np.zeros(64, np.float32)

    def run(self, piece):
        session = self.pieces[piece]
        return session.run(
            None, {each.name: self.known[each.name] for each in session.get_inputs()}
        )

    def observe(self, observation, position):
        self.position = np.array(position, float)
        self.known = {
            "observation": observation.ravel(),
            "position": self.position,
            "memory": self.memory,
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

    def say_up(self, heard):
        """It has heard its heads. Where they pass sums on, only the nearest is its own."""
        heads = sorted(heard, key=lambda head: (dist(head.position, self.position), head.sender))
        self.heads = {head.sender for head in heads[: 1 if self.one_head else None]}
        return self.heads, self.run("send_up")[0]

    def say_across(self, heard):
        self.file(
            "up", [m._replace(content=m.content[1]) for m in heard if self.number in m.content[0]]
        )
        return self.run("send_across")[0] if self.is_head else None

    def say_route(self, heard):
        """Each head follows the shortest way that it has heard of to the first head."""
        self.route = min([self.route, *((m.content[0], m.content[1] + 1, m.sender) for m in heard)])
        return self.route

    def say_down(self, heard):
        self.file("across", [message for message in heard if message.sender != self.number])
        return self.run("send_down")[0] if self.is_head else None

    def act(self, heard):
        self.file("down", [message for message in heard if message.sender in self.heads])
        self.action_values, *remembered = self.run("act")
        self.memory, *_ = *remembered, self.memory
        return int(self.action_values.argmax())

    def file(self, round, heard):
        contents = np.array([message.content for message in heard], np.float32)
        positions = np.array([message.position for message in heard])
        self.known[f"{round}_messages"] = contents.reshape(-1, self.size)
        self.known[f"{round}_positions"] = positions.reshape(-1, len(self.position))


def broadcast(agents, say, inboxes, near, far=0):
    """The air: all speak at once, and whoever is in reach hears, the speaker too."""
    said = [(agent, say(agent, inbox)) for agent, inbox in zip(agents, inboxes, strict=True)]

    def reaches(a, b):
        return dist(a.position, b.position) < max(near, far * (a.long_range and b.long_range))

    return [
        [Message(a.number, a.position, m) for a, m in said if m is not None and reaches(a, b)]
        for b in agents
    ]


def relay(agents, inboxes, near, far):
    """Heads find a tree, add up towards its root, and pass the total back. Gives new inboxes."""
    own = {agent: agent.say_across(inbox) for agent, inbox in zip(agents, inboxes, strict=True)}
    heads, routes = [agent for agent in agents if agent.is_head], None
    for head in heads:
        head.route, head.sum = (head.number, 0, -1), own[head]  # Root, depth and parent.
    heard = broadcast(heads, Agent.say_route, [[] for _ in heads], near, far)
    while routes != (routes := [head.route for head in heads]):
        heard = broadcast(heads, Agent.say_route, heard, near, far)
    by_depth, by_number = (
        sorted(heads, key=lambda head: head.route[1]),
        {h.number: h for h in heads},
    )
    children = [(head, by_number[head.route[2]]) for head in by_depth if head.route[1]]
    for child, parent in reversed(children):
        parent.sum = parent.sum + child.sum
    for child, parent in children:
        child.sum = parent.sum
    return [[Message(-1, 0 * a.position, a.sum - own[a])] if a.is_head else [] for a in agents]


def step(agents, radius, reach=None):
    """From agents that have observed to their actions. `reach` is the channel's range."""
    heard, radius = [[] for _ in agents], min(radius, (reach or np.inf) / 3)
    for say in (Agent.say_head, Agent.say_resigning, Agent.say_standing):
        heard = broadcast(agents, say, heard, radius)
    while any(heard):  # Until the air is silent.
        for say in (Agent.say_elected, Agent.say_still_standing):
            heard = broadcast(agents, say, heard, radius)
    for say in (Agent.say_head, Agent.say_up):
        heard = broadcast(agents, say, heard, radius)
    if reach:
        heard = relay(agents, heard, radius, reach)
    else:
        heard = broadcast(agents, Agent.say_across, heard, radius, 1e300)
    heard = broadcast(agents, Agent.say_down, heard, radius)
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
    reach = architecture["channel"]["range"]
    layers = architecture["topology"] == "hierarchy" and architecture["offset_wavelength"]
    if reach and (layers or architecture["aggregator"] != "sum"):
        sys.exit("This example relays plain sums. Train with lossless=true.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    pieces = {f.stem: onnxruntime.InferenceSession(f, options) for f in folder.glob("*.onnx")}
    env = lsc_rllib.make_env(origin["env"], **origin["env_config"])
    observations, infos = env.reset(seed=seed)
    team = {name: Agent(i, pieces, architecture) for i, name in enumerate(env.possible_agents)}
    while env.agents:
        living = {name: team[name] for name in env.agents}
        given = {name: (observations[name], infos[name]["position"]) for name in living}
        for name, agent in living.items():
            agent.observe(*given[name])
            agent.long_range = infos[name].get("long_range", True)
        chosen = step(living.values(), architecture["cluster_radius"], reach)
        actions = dict(zip(living, chosen, strict=True))
        observations, rewards, _, _, infos = env.step(actions)
        yield living, given, actions, sum(rewards.values())


if __name__ == "__main__":
    total = 0
    for time, (living, _, _, reward) in enumerate(play(Path(sys.argv[1]))):
        total += reward
        heads = sum(agent.is_head for agent in living.values())
        print(f"Step {time}: {len(living)} agents, {heads} heads, return {total:.0f}")
