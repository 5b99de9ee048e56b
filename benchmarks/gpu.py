"""Environment steps per second, sampled and trained on, with a GPU and without."""

from methods import ENV, steps_per_second

CASES = {
    "`fast`, 64 agents": (64, {}),
    "`fast`, 1,024 agents": (1024, {}),
    "`paper`, 64 agents": (64, {"preset": "paper"}),
    "`paper`, 64 agents, batches of 16 steps": (64, {"preset": "paper", "train_batch_size": 16}),
}

print("| `lsc` | Two cores | And a GPU | Ratio |\n|---|---|---|---|")
for name, (size, config) in CASES.items():
    cpu, gpu = (steps_per_second("lsc", ENV, size, 3, num_gpus=n, **config) for n in (0, 1))
    print(f"| {name} | {cpu:.1f} | {gpu:.1f} | {gpu / cpu:.1f} |", flush=True)
