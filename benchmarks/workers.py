"""Environment steps per second that 1 and 12 workers sample into replay. It takes 14 cores."""

from methods import ENV, steps_per_second

print("| Preset | 1 worker | 12 workers | Ratio |\n|---|---|---|---|")
for preset, rounds in (("fast", 40), ("paper", 5)):
    idle = {"preset": preset, "num_steps_sampled_before_learning_starts": 10**9}
    one, many = (
        steps_per_second("lsc", ENV, 64, rounds, num_env_runners=n, **idle) for n in (1, 12)
    )
    print(f"| `{preset}` | {one:.0f} | {many:.0f} | {many / one:.1f} |", flush=True)
