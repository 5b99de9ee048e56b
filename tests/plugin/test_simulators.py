"""A simulator's copies are few, told apart, within reach, and closed."""

import time
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy import Guess

from lsc_rllib import LSC, evaluate, load_team, train, watch
from lsc_rllib.study.plan import plan_run


class Licensed(Guess):
    """Keeps a record of its copies, and fails after `fuse` steps in all."""

    made, open, fuse = [], set(), np.inf

    def __init__(self, config):
        super().__init__()
        self.index = config.worker_index, config.vector_index
        assert self.index not in self.open
        self.open.add(self.index)
        self.made.append(self.index)

    def pay(self, actions):
        Licensed.fuse -= 1
        if Licensed.fuse < 0:
            raise OSError("The simulator has crashed.")
        return super().pay(actions)

    def close(self):
        self.open.remove(self.index)


@pytest.fixture
def licensed():
    Licensed.made, Licensed.open, Licensed.fuse = [], set(), np.inf
    return {"env": Licensed, "env_config": {}, "num_envs_per_env_runner": 2}


def test_a_run_and_its_tests_open_only_the_copies_asked_for(build, licensed, tmp_path):
    algo = build(**licensed)
    train(algo, 600, tmp_path, checkpoint_seconds=0)
    algo.evaluate()
    assert algo.train()["steps"] == 6
    assert Licensed.made == [(0, 0), (0, 1)]
    algo.stop()
    assert not Licensed.open
    evaluate(tmp_path / "best", env=Licensed)
    watch(tmp_path, tmp_path / "film.gif", env=Licensed)
    assert (Licensed.made[2:], Licensed.open) == ([(0, 0), (0, 1), (0, 0)], set())


def test_evaluations_own_copies_are_numbered_after_trainings(build, licensed):
    algo = build(**licensed, evaluation_interval=1, evaluation_duration=1)
    algo.train()
    algo.stop()
    assert (Licensed.made, Licensed.open) == ([(0, 0), (0, 1), (1, 0)], set())


def test_saving_often_changes_nothing_that_is_learned(build, licensed, tmp_path):
    for seconds in (0, 99):
        algo = build(**licensed)
        train(algo, 800, tmp_path / str(seconds), checkpoint_seconds=seconds)
        algo.stop()
    assert load_team(tmp_path / "0").to_bytes() == load_team(tmp_path / "99").to_bytes()


@pytest.mark.parametrize(
    ("fuse", "config"), [(3, {}), (300, {}), (999, {"channel": {"delay": 999}})]
)
def test_all_are_closed_after_an_error(build, licensed, fuse, config):
    Licensed.fuse, algo = fuse, None
    with suppress(OSError, ValueError):
        algo = build(**licensed, **config)
        algo.train()
        pytest.fail("It should have failed.")
    if algo:
        algo.stop()
        with pytest.raises(OSError, match="crashed"):
            evaluate(algo.get_team(), env=Licensed)
    assert not Licensed.open


def test_a_curriculum_reaches_each_copy_on_remote_workers(build):
    class Indexed(Guess):
        def __init__(self, config):
            super().__init__()
            self.index = config.worker_index, config.vector_index

    algo = build(env=Indexed, env_config={}, num_env_runners=1, num_envs_per_env_runner=2)
    assert algo.env_runner_group.foreach_env(lambda env: env.index) == [[], [(1, 0), (1, 1)]]
    algo.env_runner_group.foreach_env(lambda env: setattr(env, "length", 3))
    assert algo.train()["steps"] == 3


class Metered(Guess):
    """Agent c leaves after two steps."""

    def ends(self, agent):
        return self.time == (2 if agent == "c" else self.length), False

    def look(self, agents):
        seen, infos = super().look(agents)
        return seen, {a: info | {"time": self.time, "text": "x"} for a, info in infos.items()}


def test_infos_reach_callbacks_and_become_measures(build):
    def note(*, episode, **_):
        episode.custom_metrics |= {a: episode.last_info_for(a)["time"] for a in "ac"}

    game = {"env": Metered, "env_config": {}}
    algo = build(**game, callbacks_on_episode_end=note, info_measures=["time"])
    result = algo.train()
    assert [result["env_runners"]["custom_metrics"][f"{a}_mean"] for a in "ac"] == [6, 2]
    for figures in (result, evaluate(algo.get_team(), 2, env=Metered)):
        found = [figures[f"{kind}_time"] for kind in ("sum", "mean", "last")]
        assert found == pytest.approx([45, 45 / 14, 6])
    with pytest.raises(ValueError, match=r"\['text'\] must be one number"):
        build(**game, info_measures=["text"])


def test_one_agents_observation_names_what_to_call_instead(build):
    algo = build(env=Guess, env_config={})
    with pytest.raises(ValueError, match=r"get_team\(\).act"):
        algo.compute_single_action(np.zeros(1))
    with pytest.raises(ValueError, match=r"get_team\(\).act"):
        algo.compute_actions({"a": np.zeros(1)})


def test_a_slow_simulator_gets_a_short_run_that_learns_from_every_step(monkeypatch):
    class Slow(Guess):
        def pay(self, actions):
            time.sleep(0.02)
            return super().pay(actions)

    monkeypatch.setattr("lsc_rllib.envs.survey._STEPS", 8)
    fast, slow = (plan_run({"env": env}, None, False) for env in (Guess, Slow))
    assert (fast.steps, fast.config.num_envs_per_env_runner) == (160_000, 16)
    assert (slow.steps, slow.config.num_envs_per_env_runner) == (20_000, 2)
    assert slow.config.replay_ratio == slow.config.train_batch_size == 8 * fast.config.replay_ratio


class Nowhere(Guess):
    def look(self, agents):
        return super().look(agents)[0], {}


@pytest.mark.parametrize("config", [{}, {"method": "lsc-att"}])
def test_with_no_positions_agents_stand_in_a_row(build, config):
    with pytest.warns(UserWarning, match="stand in a row"):
        algo = build(env=Nowhere, env_config={"names": range(100)}, **config)
    team = algo.get_team()
    team.act({agent: np.zeros(1) for agent in range(100)})
    assert team.heads == {*range(0, 100, 11)}


def test_watch_uses_the_environments_own_picture_or_else_draws(build, tmp_path):
    class Painted(Guess):
        metadata, render_mode, display = {"render_modes": ["rgb_array"]}, None, True

        def render(self):
            if not self.display:
                raise OSError("no display")
            return np.full((301, 200, 3), 40 * self.time, np.uint8) if self.render_mode else None

    def filmed(**options):
        assert watch(team, tmp_path / "film.gif", env=Painted, **options) == 6
        with Image.open(tmp_path / "film.gif") as film:
            return film.size, film.n_frames

    team = build(env=Painted, env_config={}).get_team()
    assert (filmed(), filmed(render=False)) == (((200, 300), 6), ((800, 560), 6))
    Painted.display = False
    with pytest.warns(UserWarning, match="no display"):
        assert filmed() == ((800, 560), 6)


def test_tensorboard_reads_a_resumed_run_as_one(build, tmp_path):
    train(build(), 400, tmp_path)
    algo = LSC.from_checkpoint(tmp_path)
    train(algo, 800, tmp_path, resume=True)
    events = EventAccumulator(str(tmp_path)).Reload()
    assert [event.step for event in events.Scalars("return")] == [200, 400, 600, 800]
