from pathlib import Path

import pytest
from helpers import SMALL, STEPS
from own_topology import exponential
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining

from lsc_rllib import evaluate, load_team

pytestmark = pytest.mark.usefixtures("build")

SPREAD = "mpe2:mpe/simple_spread-v4"


def fit(folder, config, steps, callbacks=None, **tune_config):
    results = tune.Tuner(
        "LSC",
        param_space=SMALL | config,
        tune_config=tune.TuneConfig(metric="return", mode="max", **tune_config),
        run_config=tune.RunConfig(
            storage_path=str(folder), stop={STEPS: steps}, verbose=0, callbacks=callbacks
        ),
    ).fit()
    assert not results.errors
    return results


def test_a_grid_over_methods_and_seeds_logs_to_tensorboard(tmp_path):
    grid = {"method": tune.grid_search(["lsc", "idqn"]), "seed": tune.grid_search([0, 1])}
    results = fit(tmp_path, grid, 200)
    origins = [load_team(result.path).origin for result in results]
    assert len({(origin.method, origin.seed) for origin in origins}) == 4
    for result in results:
        assert (result.metrics["messages"] > 0) == (result.config["method"] == "lsc")
        (events,) = Path(result.path).glob("events.out.tfevents.*")
        for tag in (b"ray/tune/return", b"learner_stats/action_loss"):
            assert tag in events.read_bytes()


def test_asha_stops_the_trial_that_does_not_learn_and_keeps_its_team(tmp_path):
    config = {"lr": tune.grid_search([3e-3, 1e-9]), "schedule_steps": 1000}
    scheduler = ASHAScheduler(STEPS, max_t=2000, grace_period=1600, reduction_factor=2)
    results = fit(tmp_path, config, 2000, scheduler=scheduler, max_concurrent_trials=1)
    steps = {result.config["lr"]: load_team(result.path).origin.steps for result in results}
    assert steps == {3e-3: 2000, 1e-9: 1600}


def test_population_based_training_changes_the_lr_that_adam_uses(tmp_path):
    class Report(RLlibCallback):
        def on_train_result(self, *, algorithm, result, **kwargs):
            result["adam_lr"] = algorithm.get_policy()._optimizers[0].param_groups[0]["lr"]
            result["own_lr"] = algorithm.config.lr  # Tune may log the next one in `config`.

    class Rows(tune.Callback):
        """When Tune restarts a trial, it may put an older result.json in the place of today's."""

        def on_trial_result(self, *, result, **kwargs):
            rows.append((result["adam_lr"], result["own_lr"]))

    rows = []
    scheduler = PopulationBasedTraining(
        "training_iteration",
        perturbation_interval=2,
        hyperparam_mutations={"lr": tune.uniform(1e-4, 2e-4)},
        quantile_fraction=0.5,
        synch=True,
    )
    config = {"lr": tune.grid_search([1e-3, 3e-3]), "callbacks": Report, "lr_curve": [[0, 1]]}
    fit(tmp_path, config, 600, [Rows()], scheduler=scheduler)
    assert all(used == own for used, own in rows)
    assert len(set(rows)) == 3


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"num_env_runners": 4}, "needs 5 CPUs, but the local Ray has 4. Lower num_env_runners"),
        ({"replay_bytes": 10**15}, "Lower replay_bytes"),
        ({"evaluation_config": {"gama": 1}}, "Did you mean 'gamma'"),
    ],
)
def test_a_trial_that_could_never_run_is_refused_before_it_starts(config, cause):
    with pytest.raises(ValueError, match=cause):
        tune.run("LSC", config=SMALL | config, verbose=0)


def test_functions_as_the_environment_and_its_parts(tmp_path):
    config = {"env": SPREAD, "env_config": {"N": 4}, "topology": exponential}
    (result,) = fit(tmp_path, config | {"position_fn": lambda env, agent, seen: seen[2:4]}, 200)
    assert result.metrics["messages"] == 4 * 2
    team = load_team(result.path, topology=exponential)
    assert (
        evaluate(team, 1, env=SPREAD, position_fn=result.config["position_fn"])["messages"] == 4 * 2
    )
