"""Train a team for the large-perception battle, and compare it with its untrained self."""

from datetime import datetime

import lsc_rllib

STEPS = 60_000
folder = f"runs/demo-{datetime.now():%Y%m%d-%H%M%S}"

lsc_rllib.start_local_ray()
algo = lsc_rllib.LSCConfig().environment("battle_large_perception").build_algo()

print("64 agents against 64 stronger ones. Testing the untrained team, then training it.")
before = lsc_rllib.evaluate(algo.get_team(), episodes=16)
lsc_rllib.train(algo, STEPS, folder)
after = lsc_rllib.evaluate(folder, episodes=16)

print(f"\nMeans of 16 battles against `{after['opponent']}`\n{'':10}{'before':>10}{'after':>10}")
for name in ("win_rate", "kills", "deaths", "steps", "return"):
    print(f"{name:10}{before[name]:10.2f}{after[name]:10.2f}")
lsc_rllib.watch(folder, f"{folder}/battle.gif")
print(f"\nWatch a battle in {folder}/battle.gif. Next: .venv/bin/lsc evaluate {folder}")
