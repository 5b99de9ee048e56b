import json
import pickle
import pickletools
import resource
import shutil
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from helpers import STEPS, same_weights, trained_by
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.policy.policy import Policy

from lsc_rllib import LSC, evaluate, load_team
from lsc_rllib.migrations import upgrade_settings

FIXTURES = Path(__file__).parents[1] / "fixtures"
POLICY_FILE = "policies/default_policy/policy_state.pkl"


def weights(algo):
    return algo.get_policy().get_weights()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def trained(build):
    algo = build()
    algo.train()
    return algo


def test_with_its_replay_a_restored_run_is_the_unbroken_one(build, tmp_path):
    """Episodes end as the checkpoint is made, since those under way are not saved."""
    env_config = {"team_size": 8, "map_size": 12, "max_steps": 10}
    algo = build(env_config=env_config, store_buffer_in_checkpoints=True, replay_bytes=80_000)
    algo.train()
    restored = LSC.from_checkpoint(algo.save(tmp_path).checkpoint)
    first, second = algo.train(), restored.train()
    assert same_weights(weights(algo), weights(restored))
    for key in ("return", "info", "training_iteration"):
        assert first[key] == second[key]
    assert second["time_total_s"] > second["time_this_iter_s"]


def test_without_it_replay_is_refilled_first_and_the_team_is_there(trained, tmp_path):
    trained.save(tmp_path)
    assert evaluate(tmp_path, 2) == evaluate(trained.get_team(), 2)
    trained.train()
    for restored in (LSC.from_checkpoint(tmp_path), trained):
        restored.restore(tmp_path)
        result = restored.train()
        assert (result[STEPS], result["num_env_steps_trained"]) == (400, trained_by(400))
        assert result["counters"]["num_env_steps_refilled"] == 200
        assert len(restored.objectives["default_policy"].replay) == 400 - 4


def test_the_refill_goes_through_the_lost_steps_epsilons_and_reports_no_episode(build, tmp_path):
    seen = []

    def note(*, worker, **kwargs):
        seen.append(worker.get_policy().global_timestep)

    algo = build(replay_bytes=40_000)
    algo.train()
    held = len(algo.objectives["default_policy"].replay)
    restored = build(replay_bytes=40_000)
    restored.env_runner.callbacks.on_sample_end = note
    restored.restore(algo.save(tmp_path))
    assert restored.train()["env_runners"]["num_episodes"] == 4 * (50 // 7)
    assert 80 < held < 120
    assert seen == [*range(200 - held, 200, 20), *range(200, 400, 20)]


def test_the_seed_and_lr_of_the_run_that_restores_take_effect(build, trained, tmp_path):
    trained.save(tmp_path)

    def going_on(**config):
        algo = build(**config)
        algo.restore(tmp_path)
        algo.train()
        return weights(algo)

    assert same_weights(going_on(), going_on())
    assert not same_weights(going_on(), going_on(seed=1))
    before = weights(trained)
    assert max(abs(array - before[name]).max() for name, array in going_on(lr=1e-9).items()) < 1e-6


def test_a_checkpoint_goes_on_with_other_settings_and_more_agents(trained, tmp_path):
    trained.save(tmp_path / "checkpoint")
    algo = LSC.from_checkpoint(tmp_path, config={"env_config": {"team_size": 20}, "tau": 0.5})
    assert same_weights(weights(algo), weights(trained))
    assert (algo.config.tau, algo.config.env_config["map_size"]) == (0.5, 12)
    assert algo.train()["num_agent_steps_sampled"] == 200 * 8 + 200 * 20


def test_states_and_other_filesystems(build, trained, tmp_path):
    remote = SubTreeFileSystem(str(tmp_path), LocalFileSystem())
    others = build(seed=1), build(seed=2), build(seed=3)
    others[0].set_state(trained.get_state())
    others[1].restore_from_path(trained.save_to_path("a b", filesystem=remote), filesystem=remote)
    others[2].restore_from_path(trained.save_to_path((tmp_path / "uri").as_uri()))
    trained_weights = weights(trained)
    trained.train()
    for other in others:
        assert same_weights(weights(other), trained_weights)
        assert other.steps == 200


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_a_checkpoint_that_asks_for_a_gpu_opens_without_one(build, trained, tmp_path):
    trained.save(tmp_path)
    state, policy = (
        pickle.loads((tmp_path / name).read_bytes())
        for name in ("algorithm_state.pkl", POLICY_FILE)
    )
    state["config"]["num_gpus"] = policy["policy_spec"]["config"]["num_gpus"] = 1
    (tmp_path / "algorithm_state.pkl").write_bytes(pickle.dumps(state))
    (tmp_path / POLICY_FILE).write_bytes(pickle.dumps(policy))
    for route in (LSC, Algorithm):
        assert route.from_checkpoint(tmp_path).train()[STEPS] == 400
    policy = Policy.from_checkpoint(tmp_path / "policies" / "default_policy")
    assert same_weights(policy.get_weights(), weights(trained))
    with pytest.raises(ValueError, match="finds no GPU"):
        build(num_gpus=1)


def test_a_checkpoint_holds_no_tensor_and_only_known_classes_of_ours(build, tmp_path):
    """A tensor would be tied to its device, and a class to its module's name."""
    algo = build(store_buffer_in_checkpoints=True)
    algo.train()
    algo.save(tmp_path)
    texts = {
        argument
        for file in tmp_path.rglob("*.pkl")
        for _, argument, _ in pickletools.genops(file.read_bytes())
        if isinstance(argument, str)
    }
    assert [text for text in texts if text.startswith("torch.")] == []
    assert {text.removeprefix("lsc_rllib.plugin.") for text in texts if "lsc_rllib" in text} == {
        "algorithm",
        "config",
        "model",
        "policy",
        "worker",
    }


def test_a_full_disk_leaves_the_previous_checkpoint_and_team_whole(trained, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    trained.save(tmp_path)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    trained.train()
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Cannot write .*algorithm_state"):
            trained.save(tmp_path)
        with pytest.raises(OSError, match=r"Cannot write .*team"):
            trained.get_team().save(tmp_path / "team.safetensors")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before
    assert before[tmp_path / "notes.txt"] == b"mine"


@pytest.mark.parametrize("moves", range(5))
def test_a_save_that_dies_between_two_files_opens_as_the_previous(
    trained, tmp_path, monkeypatch, moves
):
    trained.save(tmp_path)
    before, replace, allowed = weights(trained), Path.replace, iter(range(moves))
    trained.train()
    monkeypatch.setattr(Path, "replace", lambda *paths: (next(allowed), replace(*paths)))
    with pytest.raises(RuntimeError):
        trained.save(tmp_path)
    for restored in (LSC.from_checkpoint(tmp_path), Algorithm.from_checkpoint(tmp_path)):
        assert restored.steps == restored.get_policy().global_timestep == 200
        assert same_weights(weights(restored), before)


@pytest.mark.parametrize("file", ["algorithm_state.pkl", POLICY_FILE, "rllib_checkpoint.json"])
@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_truncated_file_is_named(tmp_path, file, share):
    path = shutil.copytree(FIXTURES / "format2", tmp_path / "copy") / file
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    for route in (LSC, Algorithm, Policy):
        with pytest.raises(ValueError, match=f"{path.name} is cut short"):
            route.from_checkpoint(tmp_path / "copy")


def test_what_is_not_this_networks_checkpoint_is_refused_and_changes_nothing(
    build, trained, tmp_path
):
    for name in ("newer", "foreign"):
        shutil.copytree(FIXTURES / "format1", tmp_path / name)
    (tmp_path / "foreign" / "team.safetensors").unlink()
    info = tmp_path / "newer" / "rllib_checkpoint.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"lsc_format": 99}))
    (tmp_path / "empty").mkdir()
    build(hiddens=[4]).save(tmp_path / "narrow")
    before = weights(trained)
    for name, cause in [
        ("newer", "format 99; upgrade"),
        ("foreign", "not a checkpoint of LSC"),
        ("empty", "not a checkpoint"),
        ("narrow/team.safetensors", "not a checkpoint"),
        ("nowhere", "nowhere"),
        ("narrow", r"saved network has hiddens=\(4,\)"),
    ]:
        with pytest.raises(ValueError, match=cause):
            trained.restore(tmp_path / name)
    assert same_weights(before, weights(trained))
    assert trained.train()["training_iteration"] == 2


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize(
    ("name", "team_return", "updates"),
    [
        ("format1", 2.5, 20),
        ("format2", 1.25, 20),
        ("format3", -7.5, 17),
        ("format4", 12.5, 17),
        ("format5", -15.5, 17),
    ],
)
def test_a_checkpoint_and_team_of_each_format_open_whole(name, team_return, updates):
    team, algo = load_team(FIXTURES / name), LSC.from_checkpoint(FIXTURES / name)
    assert same_weights(team.network.state_dict(), algo.get_team().network.state_dict())
    assert evaluate(team, 4)["return"] == team_return
    assert algo.get_policy().num_grad_updates == updates
    result = algo.train()
    assert (result[STEPS], result["num_env_steps_trained"]) == (400, trained_by(400))


def test_a_policy_that_was_trained_under_a_link_limit_before_relays_stays_without(build):
    before = {"loss": 0, "bits": 32, "delay": 0, "max_links": 4}
    state = build(channel={"max_links": 4}).get_policy().get_state()
    assert Policy.from_state(deepcopy(state)).architecture.channel.relays
    state["policy_spec"]["config"]["model"]["custom_model_config"]["architecture"]["channel"] = (
        before
    )
    assert not Policy.from_state(state).model.network.architecture.channel.relays

    for shared, relays in ((before, False), (before | {"range": None}, None)):
        saved = {"channel": shared, "policies": {"a": {"channel": {"max_links": 8}}, "b": None}}
        assert upgrade_settings(saved)["policies"]["a"]["channel"].get("relays") is relays
