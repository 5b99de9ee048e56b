"""Who was elected in a team's first step, and what they told each other."""

import lsc_rllib

team = lsc_rllib.load_team("lsc-large")
observations, infos = lsc_rllib.make_env("battle_large_perception").reset(seed=0)
team.act(observations, {agent: info["position"] for agent, info in infos.items()})

trace = team.trace
up, across, down = trace.rounds
for head in sorted(trace.heads):
    members = [sender for sender, receiver in up if receiver == head]
    said = trace.messages[head][2]  # In the third round, down.
    print(f"{head} (weight {trace.weights[head]}) tells {len(members)} members {said[:3]} ...")
print(f"{len(trace.links)} messages in all, {len(across)} of them between heads.")
