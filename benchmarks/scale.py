"""Train at 1,024 against 1,024 with default settings, and evaluate at 10,000 against 10,000."""

import time

from learning import train

import lsc_rllib

STEPS = 4000  # Replay is full by 1,400.

config = {"env": "battle_large_perception", "env_config": {"team_size": 1024}, "seed": 0}
trial, seconds, memory = train(config, STEPS, cpus=2)
print(f"{STEPS:,} steps at 1,024 a side: {seconds:.0f} s, {memory / 1e9:.2f} GB at most.")

start = time.perf_counter()
result = lsc_rllib.evaluate(trial.path, 1, env_config={"team_size": 10_000, "max_steps": 50})
each = (time.perf_counter() - start) / result["steps"]
print(f"An episode at 10,000 a side, both teams acting: {each * 1e3:.0f} ms a step.")
