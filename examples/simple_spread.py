"""An environment from elsewhere: three agents cover three landmarks. Needs `pip install mpe2`."""

import pettingzoo

import lsc_rllib


def position(env, agent, observation):
    return observation[2:4]


spread = {"env": "mpe2:mpe/simple_spread-v4", "position_fn": position}
algo = lsc_rllib.LSC(spread | {"seed": 0})
lsc_rllib.train(algo, 40_000, "runs/spread")

trained = lsc_rllib.evaluate("runs/spread", episodes=200, **spread)
low, high = trained["ci95"]["return"]
print(f"Trained: {trained['return']:.1f} ({low:.1f} to {high:.1f})")

env, total = pettingzoo.make("parallel", "mpe/simple_spread-v4"), 0
for seed in range(200):
    env.reset(seed=seed)
    while env.agents:
        total += sum(env.step({a: env.action_space(a).sample() for a in env.agents})[1].values())
print(f"Random: {total / 200:.1f}")
