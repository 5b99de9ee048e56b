"""What a researcher adds: a method, a loss, and a look at the trace."""

from importlib import import_module

import numpy as np
import pytest
from helpers import SMALL, same_weights
from own_aggregator import Largest
from own_loss import HuberLSC

from lsc_rllib import LSC, compare, evaluate, load_team, make_env, register_method
from lsc_rllib.catalog.methods import METHODS


@pytest.fixture(autouse=True, scope="module")
def _forget_methods():
    import_module("own_method")  # Not at collection, when other tests list the methods.
    yield
    for name in ("nearest", "twice"):
        METHODS.pop(name, None)


def test_a_registered_method_works_on_workers_in_a_file_and_in_a_study(build, tmp_path):
    algo = build(method="nearest", num_env_runners=1)
    assert (algo.train()["messages"], algo.get_team().origin.method) == (8 * 3 * 2, "nearest")
    algo.save(tmp_path / "checkpoint")
    assert evaluate(tmp_path, 1)["rounds"] == 2
    algo.stop()
    settings = SMALL | {"method": ["nearest", "idqn"], "steps": 200, "episodes": 1}
    (task,) = compare(tmp_path / "study", **settings).tasks
    assert {v.label: v.estimate("messages").value for v in task.variants} == {
        "nearest": 48,
        "idqn": 0,
    }


@pytest.mark.parametrize("topology", ["hierarchy", "star", "chain", "complete", "neighbours"])
@pytest.mark.parametrize("aggregator", ["attention", Largest])
def test_topology_hops_and_aggregator_combine(build, topology, aggregator):
    counts = []
    for hops in (1, 2):
        register_method("twice", topology, hops=hops, aggregator=aggregator, weights="equal")
        algo = build(method="twice", cluster_radius=99, min_sample_timesteps_per_iteration=80)
        counts.append(algo.train()["messages"])
    assert counts[1] == 2 * counts[0] > 0


@pytest.mark.parametrize(
    ("arguments", "cause"), [(("lsc", "star"), "taken"), (("mine", "ring"), "Unknown topology")]
)
def test_a_bad_method_is_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        register_method(*arguments)


@pytest.mark.usefixtures("build")
def test_a_subclass_replaces_one_loss_and_is_restored_as_itself(tmp_path):
    plain, huber = LSC(SMALL), HuberLSC(SMALL)
    first, second = (each.train()["info"]["learner"]["default_policy"] for each in (plain, huber))
    assert second["learner_stats"]["action_loss"] < 0.6 * first["learner_stats"]["action_loss"]
    assert not same_weights(*(each.get_policy().get_weights() for each in (plain, huber)))
    assert type(LSC.from_checkpoint(huber.save_to_path(tmp_path))) is HuberLSC


def test_the_trace_names_what_the_last_step_did():
    team, (seen, infos) = load_team("lsc-large"), make_env("battle_large_perception").reset(seed=0)
    positions = {agent: np.array(info["position"]) for agent, info in infos.items()}
    team.act(seen, positions)
    up, across, down = team.trace.rounds
    near = {
        (a, h) for a in seen for h in team.heads if 0 < np.hypot(*positions[a] - positions[h]) < 6
    }
    assert {*up} == {(a, h) for h, a in down} == near
    assert len(across) == len(team.heads) * (len(team.heads) - 1)
    assert team.trace.weights.keys() == team.trace.messages.keys() == seen.keys()
    assert {
        agent for agent, said in team.trace.messages.items() if [*said] == [0, 1, 2]
    } == team.heads
    team.reset()
    assert (team.trace.links, team.trace.heads) == ([], set())
