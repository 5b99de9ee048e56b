"""How many workers one learner can feed on: the bytes and seconds of a step, on each side.

The workers' figure is for one core. The learner's includes taking the step from Ray's object store
and putting it in replay. All agents live, as against `random`.
"""

import time

import numpy as np
import ray

import lsc_rllib
from lsc_rllib.learning.frames import Frames

RATIOS = (1, 0.25, 0.05, 0)


def seconds(function, repeats):
    function()
    start = time.perf_counter()
    for _ in range(repeats):
        function()
    return (time.perf_counter() - start) / repeats


def measure(preset, rounds):
    config = {"env": "battle_large_perception", "env_config": {"opponent": "random"}, "seed": 0}
    algo = lsc_rllib.LSC(
        config | {"preset": preset, "objective": "dqn", "num_cpus_for_main_process": 1}
    )
    algo.training_step()
    (objective,), batch = algo.objectives.values(), algo.env_runner.sample()
    size, rng, sent = algo.config.train_batch_size, np.random.default_rng(0), ray.put(batch)

    def take():
        ray.put(algo.env_runner.get_weights())
        objective.replay.add(Frames(**ray.get(sent)))

    def update():
        algo.get_policy().learn_on_batch(objective.replay.sample(size, rng))

    sampling = seconds(algo.env_runner.sample, rounds) / batch.count
    learning = seconds(update, 100) / size
    taking = seconds(take, 40) / batch.count
    weights = sum(array.nbytes for array in algo.get_policy().get_weights().values())
    kilobytes = np.array([batch.size_bytes(), weights]) / batch.count / 1e3
    fed = [sampling / (taking + ratio * learning) for ratio in RATIOS]
    algo.stop()
    return *kilobytes, sampling * 1e3, taking * 1e3, learning * 1e3, *fed


columns = ["kB up", "kB down", "Sample, ms", "Take, ms", "Learn, ms"]
columns += [f"Ratio {ratio}" for ratio in RATIOS]
print(f"| Preset | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
for preset, rounds in (("fast", 40), ("paper", 4)):
    print(f"| `{preset}` | {' | '.join(f'{each:.2g}' for each in measure(preset, rounds))} |")
