"""Does a restore cost return? A run goes on unbroken, then again from its checkpoint."""

import argparse
import tempfile

import lsc_rllib

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--env", default="battle_large_perception")
parser.add_argument("--steps", type=int, default=60_000, help="before the checkpoint")
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
parser.add_argument("--cpus", type=int, default=2)
args = parser.parse_args()
LATER = (0, 2000, 4000, 8000, 16_000)


def train_to(algo, steps):
    while algo.steps < steps:
        algo.train()


def returns(algo):
    """Greedy, over 32 episodes, so many steps after the checkpoint."""
    for later in LATER:
        train_to(algo, args.steps + later)
        yield lsc_rllib.evaluate(algo.get_team(), episodes=32)["return"]


print(f"{'':18}", *(f"{later:+8}" for later in LATER))
for seed in args.seeds:
    config = {"env": args.env, "objective": "dqn", "seed": seed}
    algo = lsc_rllib.LSC(config | {"num_cpus_for_main_process": args.cpus})
    train_to(algo, args.steps)
    with tempfile.TemporaryDirectory() as folder:
        algo.save(folder)
        print(f"seed {seed}, unbroken: ", *(f"{value:8.0f}" for value in returns(algo)))
        algo.restore(folder)
        print(f"seed {seed}, restored: ", *(f"{value:8.0f}" for value in returns(algo)))
    algo.stop()
