"""Transitions trained per wall second through tune.run: LSC against stock RLlib DQN.

All at 64 v 64 and replay ratio 2 on two cores, sampling included and start-up left out.
A transition is one living agent's step.
"""

import argparse
import time
from statistics import median

from magent2.environments import battle_v4
from ray import tune
from ray.rllib.algorithms.dqn import DQN, DQNConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

import lsc_rllib

RATIO = 2


def stock_dqn():
    """One shared policy for all 128 agents of battle_v4, with the paper's convolutions."""
    tune.register_env("stock", lambda _: ParallelPettingZooEnv(battle_v4.parallel_env(map_size=40)))
    convolutions = [[32, 3, 1, "valid"], [32, 3, 1, "valid"]]
    return (
        DQNConfig()
        .environment("stock", disable_env_checking=True)
        .multi_agent(policies={"all"}, policy_mapping_fn=lambda *args, **kwargs: "all")
        .env_runners(num_env_runners=0, rollout_fragment_length=16)
        .rl_module(
            model_config=DefaultModelConfig(conv_filters=convolutions, head_fcnet_hiddens=[256])
        )
        .training(
            replay_buffer_config={"type": "MultiAgentEpisodeReplayBuffer", "capacity": 2000},
            train_batch_size_per_learner=256,
            training_intensity=RATIO * 128,
            num_steps_sampled_before_learning_starts=0,
            dueling=False,
        )
        .reporting(min_sample_timesteps_per_iteration=32, min_time_s_per_iteration=0)
        .resources(num_cpus_for_main_process=2)
        .to_dict()
    )


def lsc(opponent, **config):
    return {
        "env": "battle_large_perception",
        "env_config": {"opponent": opponent},
        "replay_ratio": RATIO,
        "num_steps_sampled_before_learning_starts": 0,
        "num_cpus_for_main_process": 2,
    } | config


def counts(result):
    """Lifetime transitions (sampled, trained)."""
    if "learners" in result:
        return (
            result["env_runners"]["num_module_steps_sampled_lifetime"]["all"],
            result["learners"]["all"]["num_module_steps_trained_lifetime"],
        )
    return result["num_agent_steps_sampled"], result["num_agent_steps_trained"]


def measure(algorithm, config, seconds):
    """Transitions trained per second and per transition sampled, after the first iteration."""
    marks = []

    def stop(trial, result):
        marks.append((time.perf_counter(), *counts(result)))
        return marks[-1][0] - marks[0][0] > seconds

    tune.run(algorithm, config=config, stop=stop, verbose=0)
    elapsed, sampled, trained = (
        last - first for first, last in zip(marks[0], marks[-1], strict=True)
    )
    return trained / elapsed, trained / sampled


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="for each measurement")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    lsc_rllib.start_local_ray(num_cpus=2, log_to_driver=False)
    paper = {"preset": "paper", "min_sample_timesteps_per_iteration": 160}
    systems = {
        "stock RLlib DQN": (DQN, stock_dqn()),
        "lsc, fast, against random": ("LSC", lsc("random")),
        "lsc, fast, against standard": ("LSC", lsc("standard")),
        "idqn, fast, against random": ("LSC", lsc("random", method="idqn")),
        "lsc, paper, against random": ("LSC", lsc("random", **paper)),
    }
    # Interleaved, so that a busy spell on the machine falls on all alike.
    rounds = [
        {name: measure(*system, args.seconds) for name, system in systems.items()}
        for _ in range(args.repeats)
    ]
    stock = median(each["stock RLlib DQN"][0] for each in rounds)
    print("| System | Transitions/s (range) | Replay ratio | Times stock |\n|---|---|---|---|")
    for name in systems:
        rates, ratios = zip(*(each[name] for each in rounds), strict=True)
        print(
            f"| {name} | {median(rates):,.0f} ({min(rates):,.0f} to {max(rates):,.0f}) "
            f"| {median(ratios):.2f} | {median(rates) / stock:.1f} |"
        )


if __name__ == "__main__":
    main()
