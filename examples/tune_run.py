"""Train `lsc` and `idqn` on the beacon task with Tune, then test both teams."""

from ray import tune

import lsc_rllib

lsc_rllib.start_local_ray()
analysis = tune.run(
    "LSC",
    config={"env": "beacon", "method": tune.grid_search(["lsc", "idqn"]), "seed": 0},
    stop={"num_env_steps_sampled_lifetime": 30_000},
    verbose=1,
)
for trial in analysis.trials:
    result = lsc_rllib.evaluate(trial.path)
    print(f"{trial.config['method']}: return {result['return'] / 64:.1f} per agent")
