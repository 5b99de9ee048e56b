import time
from types import SimpleNamespace

import numpy as np
import torch

from lsc_rllib import LSC
from lsc_rllib.catalog.defaults import hyperparameters_for
from lsc_rllib.catalog.methods import METHODS
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.acting import act
from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.state import TeamState
from lsc_rllib.networks.team_network import TeamNetwork
from lsc_rllib.team import Origin, Team

VECTORS = Spaces(shape=(4,), actions=3, low=-9, high=9)
FORMS = [*(method for method in METHODS if method != "lsc-paper"), "sums"]
STEPS = "num_env_steps_sampled_lifetime"
SMALL = {
    "env": "beacon",
    "env_config": {"team_size": 8, "map_size": 12, "max_steps": 7},
    "seed": 0,
    "num_envs_per_env_runner": 4,
    "num_cpus_for_main_process": 1,
    "num_steps_sampled_before_learning_starts": 40,
    "min_sample_timesteps_per_iteration": 200,
}


def trained_by(steps, ratio=1, workers=1):
    """Team steps, in whole batches: all but the wait at the start and the last round."""
    return (steps - 40 - 20 * workers) * ratio // 8 * 8


def network(method="lsc", spaces=VECTORS, preset="fast", **settings):
    if method == "sums":
        method, settings = "lsc", settings | {"lossless": True}
    torch.manual_seed(0)
    hyper = hyperparameters_for(preset, None, settings)
    return TeamNetwork(hyper.architecture(METHODS[method].method, spaces, {}), hyper.parts())


def acted(net, agents, seed=0, heads=None, in_flight=(), rng=None):
    """A decision, with its `load` and its action values `q`, which keep their gradients."""
    state = TeamState(
        agents.keys, np.zeros(len(agents.ids), bool) if heads is None else heads, in_flight
    )
    outputs = []
    with net.register_forward_hook(lambda _, __, output: outputs.append(output)):
        decision, _ = act.__wrapped__(net, agents, state, rng or np.random.default_rng(seed))
    load = decision.graph.load(len(agents.ids))
    return SimpleNamespace(**decision._asdict(), q=outputs[0].actions, load=load)


def replayed(net, agents, heads):
    return net(net.replayed(agents, heads, np.random.default_rng(0))).actions


def untrained_team(env, spaces, method="lsc", **env_config):
    origin = Origin(env=env, env_config=env_config, method=method, steps=0, seed=0)
    return Team(network(method, spaces), origin)


def random_agents(rng, sizes, extent=16):
    n = sum(sizes)
    ids = np.concatenate(
        [np.sort(rng.choice(max(99, size), size, replace=False)) for size in sizes]
    )
    views = rng.normal(size=(n, 4)).astype(np.float32)
    return Agents(views, rng.integers(extent, size=(n, 2)), ids, np.array(sizes))


def frame(time, rewards, episode=1, terminated=False, acted=True, width=4):
    """One team step from {id: reward}. A view reads (time, id, episode, 0, ...)."""
    ids = np.array(list(rewards), np.int32)
    views = np.zeros((len(ids), width), np.float32)
    views[:, 0], views[:, 1], views[:, 2] = time, ids, episode
    return Frames(
        views=views,
        positions=np.stack([ids, ids], axis=1),
        ids=ids,
        weights=(ids % 3).astype(np.int8),
        heads=np.arange(len(ids)) == 0,
        actions=(ids + 1) % 3,
        rewards=np.array(list(rewards.values()), np.float32),
        context=np.zeros((len(ids), 0), np.float32),
        sizes=np.array([len(ids)]),
        episodes=np.array([episode]),
        times=np.array([time]),
        acted=np.array([acted]),
        terminated=np.array([terminated]),
    )


def same_weights(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def trained_for(steps, algorithm=LSC, **config):
    """In one iteration, with the defaults of a run of that length."""
    length = {"schedule_steps": steps, "min_sample_timesteps_per_iteration": steps}
    algo = algorithm({"seed": 0, "num_cpus_for_main_process": 1} | length | config)
    algo.train()
    algo.stop()
    return algo
