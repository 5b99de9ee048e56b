from itertools import permutations

import pytest
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from lsc_rllib import LSCConfig
from lsc_rllib.plugin.checks import is_read


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_explicit_beats_environment_beats_preset_in_any_order(order):
    calls = [
        lambda config: config.training(lr=0.25),
        lambda config: config.environment("beacon"),
        lambda config: config.training(preset="paper"),
    ]
    config = LSCConfig()
    for index in order:
        calls[index](config)
        assert config.gamma  # Reading a value must not fix it.
    for same in (config, LSCConfig().update_from_dict(config.to_dict()), config.copy(True)):
        assert (same.lr, same.gamma, same.train_batch_size) == (0.25, 0.5, 1)


def test_the_papers_discounts():
    config = LSCConfig().training(preset="paper")
    assert config.environment("battle_large_perception").gamma == 0.98
    assert config.environment("battle_small_perception").gamma == 0.95


def test_a_frozen_config_spells_out_its_preset():
    """So that a checkpoint does not change when the preset does."""
    state = LSCConfig().environment("beacon").copy(copy_frozen=True).get_state()
    assert (state["n_step"], state["embedding_size"], state["gamma"]) == (3, 128, 0.5)


def test_schedules_run_over_schedule_steps_and_then_hold():
    paper = LSCConfig().training(preset="paper", schedule_steps=1000).hyperparameters()
    epsilons = [paper.epsilon_at(steps) for steps in (0, 175, 350, 700, 10**6)]
    assert epsilons == pytest.approx([1, 0.65, 0.3, 0.01, 0.01])
    fast = LSCConfig().training(lr=2, schedule_steps=1000).hyperparameters()
    assert [fast.lr_at(steps) for steps in (0, 500, 1000, 10**6)] == pytest.approx([2, 2, 0.1, 0.1])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cluster_radus": 3}, "Did you mean 'cluster_radius'"),
        ({"num_env_runer": 3}, "Did you mean 'num_env_runners'"),
        ({"method": "lcs"}, "Unknown method 'lcs'"),
        ({"preset": "quick"}, "Unknown preset 'quick'"),
        ({"env": "becon"}, "Did you mean 'beacon'"),
        ({"env": None}, "No env"),
        ({"env_config": {"teamsize": 3}}, "Did you mean 'team_size'"),
        ({"gamma": 1.5}, "gamma=1.5"),
        ({"lr": float("nan")}, "lr=nan"),
        ({"epsilon_curve": [(0.5, 1), (0.2, 0)]}, "order of time"),
        ({"seed": -1}, "seed=-1"),
        ({"num_envs_per_env_runner": 0}, "num_envs_per_env_runner=0"),
        ({"enable_rl_module_and_learner": True}, "enable_rl_module_and_learner=False"),
        ({"enable_env_runner_and_connector_v2": True}, "old API stack"),
        ({"evaluation_config": {"explor": True}}, "Did you mean 'explore'"),
        ({"evaluation_config": {"env_config": {"mapsize": 9}}}, "Did you mean 'map_size'"),
        ({"evaluation_config": 3}, "evaluation_config must hold keys"),
        ({"multiagent": {"polices": {}}}, "Did you mean 'policies'"),
        ({"model": {"fcnet_hidens": [8]}}, "Did you mean 'fcnet_hiddens'"),
        ({"model": {"fcnet_hiddens": [8]}}, "does not read model.fcnet_hiddens.*embedding_size"),
        ({"exploration_config": {"final_epsilon": 0.1}}, "Use epsilon_curve"),
        ({"optimizer": {"eps": 0.1}}, "does not read optimizer.eps"),
        ({"replay_buffer_config": {"capacity": 9}}, "LSC has 'replay_bytes'"),
        ({"callback": None}, "Did you mean 'callbacks'"),
        ({"batch_mode": "complete_episodes"}, "batch_mode"),
        ({"num_gpus_per_learner": 1}, "Use num_gpus"),
        ({"num_gpus": 2}, "num_gpus=2"),
        ({"num_env_runners": "two"}, "num_env_runners='two'"),
        ({"evaluation_interval": -2}, "evaluation_interval=-2"),
        ({"encoder": "cnv"}, "Did you mean 'conv'"),
        ({"topology": "nowhere:ring"}, "Cannot import the topology"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        LSCConfig().update_from_dict({"env": "beacon"} | settings).validate()


def test_training_refuses_a_misspelt_name_and_minus_one():
    with pytest.raises(ValueError, match="Did you mean 'n_step'"):
        LSCConfig().training(n_steps=1)
    for key in ("n_step", "seed", "num_env_runners"):
        with pytest.raises(ValueError, match=f"{key}=-1"):
            LSCConfig().update_from_dict({"env": "beacon", key: -1}).build_algo()


def test_a_misspelt_attribute_is_refused():
    config = LSCConfig().environment("beacon")
    config.gama = 0.5
    with pytest.raises(ValueError, match="Did you mean 'gamma'"):
        config.build_algo()


def test_every_key_of_rllibs_is_read_or_refused():
    config = LSCConfig().environment("beacon")
    unread = [key for key in vars(AlgorithmConfig()) if not is_read(key) and key[0] != "_"]
    assert {"restart_failed_sub_environments", "observation_fn", "render_env"} < {*unread}
    for key in {*unread} - {"algo_class", "in_evaluation", "simple_optimizer"}:
        changed = config.copy()
        setattr(changed, key, {"changed": 1})
        with pytest.raises(ValueError, match=key.strip("_")):
            changed.validate()
