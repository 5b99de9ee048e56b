"""What each feature costs in training, in a test and in `team.act`, with 3, 64 and 1,024 agents.

A cell has those three times, as ratios to plain `qlambda` on `beacon`, whose row is in µs for an
agent's step. Each trains once on every step that it samples. Times are of one CPU.
"""

import argparse
from time import process_time

import numpy as np

import lsc_rllib

PLAIN = {"objective": "qlambda", "lossless": True, "offset_wavelength": 12, "num_epochs": 1}
FEATURES = {
    "plain": {},
    "dqn": {"objective": "dqn", "num_steps_sampled_before_learning_starts": 0},
    "ppo": {"objective": "ppo"},
    "vdn": {"mixer": "vdn"},
    "qmix": {"mixer": "qmix"},
    "memory": {"memory": True},
    "trail": {"trail": True, "last_action": True, "team_spirit": 1},
    "normalisers": {"normalize_observations": True, "normalize_rewards": True},
    "gateways": {"env_config": {"gateways": 0.3}},
    "range": {"channel": {"range": 18}},
    "max_links": {"channel": {"max_links": 16}},
    "delay": {"channel": {"delay": 1}},
}
SIZES = {3: (9, 64), 64: (40, 8), 1024: (160, 1)}  # By agents: the map's side, and worlds.
STEPS = 16


def rate(work, seconds):
    """µs for each of the agents' steps that `work` counts, after a first call."""
    work()
    start, done = process_time(), 0
    while process_time() - start < seconds:
        done += work()
    return 1e6 * (process_time() - start) / done


def costs(settings, agents, seconds):
    side, worlds = SIZES[agents]
    game = {"team_size": agents, "map_size": side, "max_steps": STEPS}
    game |= settings.get("env_config", {})
    batch, update = STEPS * worlds, 4 * worlds
    config = PLAIN | {"env": "beacon", "seed": 0, "num_cpus_for_main_process": 1}
    config |= {"num_envs_per_env_runner": worlds, "rollout_fragment_length": STEPS}
    config |= {"min_sample_timesteps_per_iteration": batch}
    if settings.get("objective") == "dqn":
        config |= {"train_batch_size": update}
    else:
        config |= {"train_batch_size": batch, "minibatch_size": update}
    algo = lsc_rllib.LSC(config | settings | {"env_config": game})
    algo.train()
    team, env = algo.get_team(), lsc_rllib.make_env("beacon", **game)
    seen, infos = env.reset(seed=0)
    positions = {agent: info["position"] for agent, info in infos.items()}
    works = (
        lambda: algo.train()["num_env_steps_sampled_this_iter"] * agents,
        lambda: lsc_rllib.evaluate(team, worlds)["steps"] * worlds * agents,
        lambda: len(team.act(seen, positions)),
    )
    found = [rate(work, seconds) for work in works]
    algo.stop()
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=[*FEATURES][1:])
    parser.add_argument("--seconds", type=float, default=0.4)
    args, plain = parser.parse_args(), 1
    print(
        "| Feature |", *(f"{agents:,} agents |" for agents in SIZES), end="\n" + "|---" * 4 + "|\n"
    )
    for name in ["plain", *args.features]:
        found = np.array([costs(FEATURES[name], agents, args.seconds) for agents in SIZES])
        cells = (", ".join(f"{each:.1f}" for each in size) for size in found / plain)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        plain = found if name == "plain" else plain


if __name__ == "__main__":
    main()
