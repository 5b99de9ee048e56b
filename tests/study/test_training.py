import pytest

from lsc_rllib import load_team, train


def test_training_goes_on_in_a_new_folder_and_never_overwrites_a_run(build, tmp_path):
    algo = build()
    train(algo, 200, tmp_path / "first")
    with pytest.raises(FileExistsError):
        train(algo, 400, tmp_path / "first")
    train(algo, 600, tmp_path / "second")
    assert [load_team(tmp_path / name).origin.steps for name in ("first", "second")] == [200, 600]
    header, *rows = (tmp_path / "second" / "progress.csv").read_text().splitlines()
    assert header.startswith("num_env_steps_sampled_lifetime,")
    assert [row.split(",")[0] for row in rows] == ["400", "600"]
