from collections import Counter

import numpy as np
import pytest
import torch
from helpers import network, untrained_team

from lsc_rllib import elect_heads, make_env
from lsc_rllib.catalog.environments import make_scenario
from lsc_rllib.envs.battle import STOCK
from lsc_rllib.envs.beacon import SPACES
from lsc_rllib.envs.vector import VectorEnv
from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.acting import act
from lsc_rllib.learning.exploration import EpsilonGreedy
from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.measures import Tally, summarise
from lsc_rllib.learning.replay import Replay
from lsc_rllib.learning.rollout import Rollout
from lsc_rllib.learning.state import TeamState

BATTLE = {"map_size": 20, "opponent": "chaser", "max_steps": 12}


def play(env, config, spaces, worlds=3, episodes=3):
    """Every frame of some episodes played at random, and the rollout."""
    rng, net = np.random.default_rng(0), untrained_team(env, spaces).network
    envs = VectorEnv(make_scenario(env, config), worlds, np.random.default_rng(0))
    rollout = Rollout(
        envs,
        lambda _: lambda agents, state, _: act(net, agents, state, rng, epsilon=1),
        [*envs.teams],
        episodes,
    )
    frames = []
    while rollout.restart() or envs.running.any():
        frames += [each for _, each in rollout.step()]
    return Frames.join(frames), rollout


def episode(frames, index):
    """The agents' part of each frame of one episode."""
    ends = frames.sizes.cumsum()
    key = list(dict.fromkeys(frames.episodes.tolist()))[index]
    rows = np.flatnonzero(frames.episodes == key)
    return [slice(ends[row] - frames.sizes[row], ends[row]) for row in rows]


@pytest.mark.parametrize("max_steps", [12, 400])
def test_replayed_rewards_sum_to_the_environments(max_steps):
    config = BATTLE | {"max_steps": max_steps}
    frames, rollout = play("battle_stock", config, STOCK.spaces, worlds=1, episodes=1)
    assert frames.terminated.any() == (max_steps == 400)

    env, total, steps = make_env("battle_stock", **config), 0, episode(frames, 0)
    env.reset(seed=0)
    while env.agents:
        actions = dict(zip(env.agents, frames.actions[steps.pop(0)], strict=True))
        total += sum(env.step(actions)[1].values())

    replay = Replay(10**8, n_step=1, gamma=0.9)
    replay.add(frames)
    assert replay.transitions(replay.known()).returns.sum() == pytest.approx(total, abs=1e-4)
    measures = rollout.measures(0, 0)
    assert measures["return"] == pytest.approx(total)
    assert measures["steps"] == len(replay)
    assert measures["deaths"] > 0


@pytest.mark.parametrize(
    ("env", "config", "spaces"),
    [("battle_stock", BATTLE, STOCK.spaces), ("beacon", {"max_steps": 5}, SPACES)],
)
def test_heads_carry_over_past_deaths_to_the_last_observation_and_not_beyond(env, config, spaces):
    frames, _ = play(env, config, spaces, worlds=2, episodes=5)
    assert not frames.acted.all()
    for index in range(5):
        heads = []
        for step in episode(frames, index):
            ids = frames.ids[step]
            expected = elect_heads(
                frames.positions[step], frames.weights[step], 6, np.isin(ids, heads)
            )
            assert frames.heads[step].tolist() == expected.tolist()
            heads = ids[expected]


def test_parallel_worlds_and_successive_episodes_differ():
    frames, _ = play("beacon", {}, SPACES, worlds=3, episodes=6)
    assert len(set(frames.episodes)) == 6
    assert len({frames.positions[episode(frames, i)[0]].tobytes() for i in range(6)}) == 6


def test_in_self_play_each_team_has_rows_and_episodes_of_its_own():
    config = {"map_size": 20, "opponent": None, "max_steps": 1}
    frames, _ = play("battle_stock", config, STOCK.spaces, worlds=1, episodes=1)
    assert frames.sizes.tolist() == [12] * 4
    red, blue = (frames.positions[episode(frames, team)[0], 0] for team in (0, 1))
    assert red.max() < blue.min()


def test_measures_by_hand():
    config = {"team_size": 5, "map_size": 2, "max_steps": 3}  # Always one cluster.
    frames, rollout = play("beacon", config, SPACES, worlds=1, episodes=1)
    total = frames.rewards.sum()
    assert rollout.measures(0, 0) == pytest.approx(
        {"return": total, "steps": 3, "messages": 8, "max_load": 4, "reward_per_step": total / 15}
        | {"bytes": 8 * 64 * 4, "rounds": 2, "clusters": 1, "cluster_size": 5}
        | {"election_messages": (2 * 5 * 4 + 4 + 4) / 3, "messages_lost": 0}
        | dict.fromkeys(("heads_merged", "heads_died", "heads_elected", "heads_replaced"), 0)
    )
    episodes = [{"kills": 6, "deaths": 0, "steps": 10}, {"kills": 2, "deaths": 4, "steps": 30}]
    assert summarise(episodes, list(episodes[0]))["kill_death_ratio"] == 4 / (2 * 20)


def test_each_agent_explores_on_its_own():
    q = torch.tensor([0.0, 1.0, 0.5, 0.0]).expand(20_000, 4)
    shares = np.bincount(EpsilonGreedy(0.4, np.random.default_rng(0))(q)) / 20_000
    assert shares == pytest.approx([0.1, 0.7, 0.1, 0.1], abs=0.01)


def test_head_changes_by_cause():
    net, tally = network("tree"), Tally(1)  # Equal weights, so the lower index wins.
    state = TeamState()
    story = [
        ({0: 0, 1: 10, 2: 14, 3: 30, 4: 31, 5: 32}, {}),
        # Head 1 meets head 0, which leaves 2 without one.
        ({0: 0, 1: 5, 2: 10, 3: 30, 4: 31, 5: 32}, {"merged": 1, "replaced": 1}),
        ({0: 0, 1: 5, 2: 10, 4: 31, 5: 32}, {"died": 1, "elected": 1}),
        ({0: 0, 1: 5, 2: 10, 4: 31, 5: 50}, {"elected": 1}),
    ]
    expected = Counter()
    for steps, (places, changes) in enumerate(story, 1):
        positions = np.array([(x, 0) for x in places.values()])
        agents = Agents.one_row(np.zeros((len(places), 4)), positions, np.array([*places]))
        decision, state = act(net, agents, state, np.random.default_rng(0))
        tally.add(np.array([True]), agents, decision, np.zeros(len(places)))
        expected.update(changes)
        for cause in ("merged", "replaced", "died", "elected"):
            assert tally.read(0)[f"heads_{cause}"] == expected[cause] / steps
