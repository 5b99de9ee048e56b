"""Environment steps per second of `lsc`, sampled and trained on, with a GPU and without."""

from methods import ENV, steps_per_second

LARGE_BATCHES = {"preset": "paper", "train_batch_size": 160}
CASES = {
    "`fast`, 64 agents": (64, 40, {}),
    "`fast`, 1,024 agents": (1024, 5, {}),
    "`paper`, 64 agents": (64, 2, {"preset": "paper"}),
    "`paper`, batches of 160 team steps": (64, 2, LARGE_BATCHES),
}

print("| Preset | Two cores | And a GPU | Ratio |\n|---|---|---|---|")
for name, (size, rounds, config) in CASES.items():
    cpu, gpu = (steps_per_second("lsc", ENV, size, rounds, num_gpus=n, **config) for n in (0, 1))
    print(f"| {name} | {cpu:.1f} | {gpu:.1f} | {gpu / cpu:.1f} |", flush=True)
fed = steps_per_second("lsc", ENV, 64, 5, num_gpus=1, num_env_runners=12, **LARGE_BATCHES)
print(f"The last, with 12 workers: {fed:.0f}")
