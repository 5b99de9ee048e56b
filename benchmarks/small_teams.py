"""`spread` in the setting of JaxMARL's PQN-VDN, against a stand-in for JaxMARL.

The stand-in is plain eager torch on two threads, which makes the same passes with no environment.
JaxMARL was measured at 0.74 and 0.68 times its speed, with a return of -60 to -63.
"""

import argparse
from statistics import median
from time import perf_counter

import torch
from torch import nn

import lsc_rllib

WORLDS, FRAGMENT, MINIBATCHES, AGENTS, INPUTS, ACTIONS = 256, 16, 16, 3, 21, 5
ROUND = WORLDS * FRAGMENT
SETTINGS = {64: (1, 0.74), 256: (4, 0.68)}  # By units: epochs, and JaxMARL ÷ the stand-in.
CORES = {
    "Two threads": {},
    "A learner and a worker": {"workers": 1},
    "Two learners": {"learners": 2},
}


def jaxmarl(units, seconds=3):
    """Steps a second."""
    torch.set_num_threads(2)
    epochs, share = SETTINGS[units]
    blocks = [(nn.Linear(n, units), nn.LayerNorm(units), nn.ReLU()) for n in (INPUTS, units)]
    network = nn.Sequential(*blocks[0], *blocks[1], nn.Linear(units, ACTIONS))
    adam = torch.optim.Adam(network.parameters())
    seen, marks = torch.randn(ROUND, AGENTS, INPUTS), [perf_counter()]
    while marks[-1] - marks[0] < seconds:
        with torch.no_grad():
            actions = torch.cat([network(step).argmax(2, True) for step in seen.chunk(FRAGMENT)])
        for rows in (r for _ in range(epochs) for r in torch.randperm(ROUND).chunk(MINIBATCHES)):
            adam.zero_grad()
            network(seen[rows]).gather(2, actions[rows]).sum(1).square().mean().backward()
            adam.step()
        marks.append(perf_counter())
    return share * ROUND * (len(marks) - 2) / (marks[-1] - marks[1])


def config_for(units, learners=1, workers=0):
    return {
        "env": "spread",
        "method": "idqn",
        "objective": "qlambda",
        "mixer": "vdn",
        "embedding_size": units,
        "hiddens": [units],
        "dueling": False,
        "muon": False,
        "num_learners": learners,
        "num_env_runners": workers,
        "num_envs_per_env_runner": WORLDS // learners,
        "rollout_fragment_length": FRAGMENT,
        "train_batch_size": ROUND,
        "minibatch_size": ROUND // MINIBATCHES,
        "num_epochs": SETTINGS[units][0],
        "min_sample_timesteps_per_iteration": 10 * ROUND,
    }


def ours(config, steps, seed, episodes=500):
    """Steps a second after the first iteration, and the return at the end."""
    algo = lsc_rllib.LSC(config | {"schedule_steps": steps, "seed": seed})
    algo.train()
    start, before = perf_counter(), algo.steps
    while algo.steps < steps:
        algo.train()
    rate = (algo.steps - before) / (perf_counter() - start)
    algo.stop()
    return rate, lsc_rllib.evaluate(algo.get_team(), episodes, seed)["return"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, nargs="+", choices=SETTINGS, default=SETTINGS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    args = parser.parse_args()
    print("| Units | Cores | Steps/s | JaxMARL | Ratio | Return |", "|---" * 6 + "|", sep="\n")
    for units in args.units:
        for name, cores in CORES.items():
            config, steps = config_for(units, **cores), 1_000_000 // SETTINGS[units][0]
            runs = [(jaxmarl(units), *ours(config, steps, seed)) for seed in args.seeds]
            peer, rate, score = map(median, zip(*runs, strict=True))
            cells = f"{rate:,.0f} | {peer:,.0f} | {rate / peer:.2f} | {score:.1f}"
            print(f"| {units} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
