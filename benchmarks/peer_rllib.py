"""Stock RLlib DQN on stock battle_v4, with the paper's convolutions and batches of 256."""

from magent2.environments import battle_v4
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

RATIO, AGENTS, BATCH = 2, 128, 256


def stock_dqn(fragment=16, batch=BATCH, runners=0):
    """One shared policy for all 128 agents of battle_v4, with the paper's convolutions."""
    tune.register_env("stock", lambda _: ParallelPettingZooEnv(battle_v4.parallel_env(map_size=40)))
    convolutions = [[32, 3, 1, "valid"], [32, 3, 1, "valid"]]
    return (
        DQNConfig()
        .environment("stock", disable_env_checking=True)
        .multi_agent(policies={"all"}, policy_mapping_fn=lambda *args, **kwargs: "all")
        .env_runners(num_env_runners=runners, rollout_fragment_length=fragment)
        .rl_module(
            model_config=DefaultModelConfig(conv_filters=convolutions, head_fcnet_hiddens=[256])
        )
        .training(
            replay_buffer_config={"type": "MultiAgentEpisodeReplayBuffer", "capacity": 2000},
            train_batch_size_per_learner=batch,
            training_intensity=RATIO * AGENTS,
            num_steps_sampled_before_learning_starts=0,
            dueling=False,
        )
        .reporting(min_sample_timesteps_per_iteration=32, min_time_s_per_iteration=0)
        .resources(num_cpus_for_main_process=2 - runners)
    )
