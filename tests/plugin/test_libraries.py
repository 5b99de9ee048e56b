"""The real packages: what LSC plays is what each gives by itself."""

import gymnasium
import numpy as np
import pettingzoo
import pytest
import supersuit
import torch
import vmas

from lsc_rllib import LSC, evaluate, watch
from lsc_rllib.envs.vector import VectorEnv
from lsc_rllib.plugin.creators import find_creator
from lsc_rllib.plugin.envs import READING, open_scenario
from lsc_rllib.study.plan import plan_run

pytestmark = pytest.mark.filterwarnings("ignore:.*(no positions|cannot draw)")
SPREAD = "mpe/simple_spread-v4"


def opened(env, count, **options):
    scenario = open_scenario(dict.fromkeys(READING) | {"env": env}, find_creator(env), options)
    envs = VectorEnv(scenario, count, np.random.default_rng(0))
    for world in range(count):
        envs.reset(world)
    return envs, *envs.teams.values()


def seed_of(world):
    return int(np.random.default_rng(0).spawn(world + 1)[world].integers(2**31))


def suited():
    find_creator(SPREAD)
    env = supersuit.frame_stack_v1(pettingzoo.make("parallel", SPREAD), 2)
    return supersuit.agent_indicator_v0(supersuit.black_death_v3(env))


@pytest.mark.parametrize("id", ["Foraging-5x5-2p-1f-v3", "rware:rware-tiny-2ag-v2"])
def test_gymnasium_tuples_step_for_step(id):
    (envs, spaces), own = opened(id, 1), gymnasium.make(id, disable_env_checker=True)
    seen, _ = own.reset(seed=seed_of(0))
    while envs.running[0]:
        views = envs.worlds.observe(0, envs.running).views
        assert np.array_equal(views, seen)
        actions = spaces.at_random(views, envs.rng)
        step, (seen, rewards, ended, *_) = envs.step([actions]), own.step(actions.tolist())
        assert (step.rewards[0].tolist(), step.terminated[0]) == (pytest.approx(rewards), ended)


def test_mpe2_gives_its_positions_and_takes_continuous_actions():
    envs, _ = opened(SPREAD, 2, continuous_actions=True)
    own = pettingzoo.make("parallel", SPREAD, continuous_actions=True)
    own.reset(seed=seed_of(1))
    for _ in range(5):
        actions = envs.rng.uniform(-1, 1, (6, 5))
        envs.step([actions])
        seen, *_ = own.step(dict(zip(own.agents, np.float32((actions[3:] + 1) / 2), strict=True)))
    agents = envs.worlds.observe(0, envs.running)
    assert agents.views[3:] == pytest.approx(np.array([*seen.values()]), abs=1e-6)
    assert agents.positions == pytest.approx(agents.views[:, 2:4], abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"dict_spaces": True, "terminated_truncated": True}])
def test_vmas_step_for_step(options):
    options = options | {"num_envs": 3, "max_steps": 4, "continuous_actions": False}
    (envs, spaces), own = (
        opened("vmas/navigation", 3, **options),
        vmas.make_env("navigation", 3, continuous_actions=False),
    )
    first = envs.worlds.observe(0, envs.running)
    assert np.array_equal(first.views, torch.stack(own.reset(seed_of(0)), 1).flatten(0, 1))
    assert np.array_equal(first.positions, first.views[:, :2])
    for _ in range(4):
        actions = spaces.at_random(first.views, envs.rng)
        step, (_, rewards, *_) = (
            envs.step([actions]),
            own.step([*torch.tensor(actions).view(3, 4).T]),
        )
        assert np.array_equal(step.rewards[0], torch.stack(rewards, 1).ravel())
    assert (step.truncated.all(), step.terminated.any()) == (True, False)
    before = envs.worlds.observe(0, np.ones(3, bool)).views.reshape(3, -1)
    envs.reset(1)
    after = envs.worlds.observe(0, np.ones(3, bool)).views.reshape(3, -1)
    assert (before == after).all(axis=1).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("env", "config"),
    [
        (suited, {}),
        ("Foraging-8x8-2p-2f-coop-v3", {}),
        ("vmas/simple_speaker_listener", {"env_config": {"num_envs": 4}, "teams": "one"}),
    ],
)
def test_each_trains_resumes_and_is_tested_and_filmed(build, env, config, tmp_path):
    asked = {"env": env, "seed": 0, "steps": 400, "max_episode_steps": 10} | config
    algo = plan_run(asked, None, False).config.build_algo()
    algo.train()
    algo.save(tmp_path)
    algo.stop()
    again = LSC.from_checkpoint(tmp_path)
    again.train()
    again.stop()
    assert again.get_policy().num_grad_updates > algo.get_policy().num_grad_updates
    game = {} if isinstance(env, str) else {"env": env}
    assert np.isfinite(evaluate(tmp_path, 3, **game)["return"])
    assert watch(tmp_path, tmp_path / "film.gif", steps=2, **game) == 2


def test_replay_that_was_stored_before_positions_were_found_goes_on(build):
    algo = build(env=SPREAD, env_config={}, method="idqn", store_buffer_in_checkpoints=True)
    algo.train()
    state = algo.get_state()
    for frames in state["lsc"]["learners"]["default_policy"]["replay"]:
        frames["positions"] = frames["positions"][:, :0]
    algo.set_state(state)
    algo.train()
    assert len(algo.objectives["default_policy"].replay) > 380
