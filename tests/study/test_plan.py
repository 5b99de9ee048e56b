import pytest

from lsc_rllib.settings import write_settings
from lsc_rllib.study.plan import plan_run

ASKED = {"env": "beacon", "env_config": {"team_size": 4}, "steps": 900}


@pytest.fixture
def begun(tmp_path):
    plan = plan_run(ASKED, tmp_path, resume=True)
    write_settings(tmp_path / "config.yaml", plan.settings)
    return plan


def test_the_same_command_or_a_bare_one_resumes_the_same_run(begun):
    for asked in (ASKED, {}):
        plan = plan_run(asked, begun.folder, resume=True)
        assert (plan.settings, plan.steps) == (begun.settings, 900)


def test_a_longer_run_keeps_its_schedule_and_remembers_its_length(begun):
    changes = {"steps": 2000, "lr": 0.1, "env_config": {"map_size": 9}}
    write_settings(begun.folder / "config.yaml", plan_run(changes, begun.folder, True).settings)
    config, steps, *_ = plan_run({}, begun.folder, resume=True)
    assert (steps, config.schedule_steps, config.lr) == (2000, 900, 0.1)
    assert config.env_config == {"team_size": 4, "map_size": 9}


def test_another_run_is_not_taken_for_this_one(begun):
    with pytest.raises(ValueError, match="has method=lsc, not idqn"):
        plan_run({"method": "idqn"}, begun.folder, resume=True)
    with pytest.raises(ValueError, match="or add --resume"):
        plan_run(ASKED, begun.folder, resume=False)


def test_a_run_from_before_a_setting_goes_on_without_the_environments_new_default(tmp_path):
    settings = plan_run({"env": "battle_small_perception"}, tmp_path, resume=False).settings
    later = {"offset_wavelength": None, "muon": False, "clip_rewards": None}
    assert all(settings.pop(key) for key in (*later, "channel"))
    write_settings(tmp_path / "config.yaml", settings)
    assert plan_run({}, tmp_path, resume=True).settings.items() >= later.items()
