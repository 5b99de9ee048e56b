"""Play one episode through the PettingZoo interface: the shipped `strong` against `chaser`."""

import lsc_rllib

team = lsc_rllib.load_team("strong")
env = lsc_rllib.make_env("battle_stock", opponent="chaser")

observations, infos = env.reset(seed=1)
team.reset()
total = 0.0
while env.agents:
    actions = team.act(
        {agent: observations[agent] for agent in env.agents},
        {agent: infos[agent]["position"] for agent in env.agents},
    )
    observations, rewards, terminations, truncations, infos = env.step(actions)
    total += sum(rewards.values())
print(f"The team's return was {total:.1f}.")
