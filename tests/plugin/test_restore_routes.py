import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import ray
import restoring
from helpers import STEPS
from ray import tune

import lsc_rllib
from lsc_rllib.settings import write_settings


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A run and a Tune study, both of the same seed and with a checkpoint after 400 steps."""
    folder = tmp_path_factory.mktemp("saved")
    ray.shutdown()
    lsc_rllib.start_local_ray()
    algo = lsc_rllib.LSC(restoring.CONFIG)
    algo.train()
    algo.train()
    algo.save_to_path(folder / "my run" / "checkpoint")
    write_settings(folder / "my run" / "config.yaml", restoring.CONFIG)
    run_config = tune.RunConfig(
        name="my study",
        storage_path=str(folder),
        stop={STEPS: 800},
        checkpoint_config=tune.CheckpointConfig(checkpoint_frequency=1),
        verbose=0,
    )
    assert tune.Tuner("LSC", param_space=restoring.CONFIG, run_config=run_config).fit().errors
    expected = restoring.describe(algo)
    ray.shutdown()
    return folder, expected


@pytest.mark.parametrize(
    "route",
    [
        "restore",
        "restore_from_path",
        "LSC.from_checkpoint",
        "Algorithm.from_checkpoint",
        "Policy.from_checkpoint",
        "tune.run",
        "Tuner.restore",
        "lsc train --resume",
    ],
)
def test_each_route_restores_everything_in_a_fresh_process(saved, route, tmp_path):
    folder, expected = saved
    if route != "Tuner.restore":
        folder = shutil.copytree(folder / "my run", tmp_path / "my run").parent
    witness = tmp_path / "witness"
    command = [sys.executable, restoring.__file__, route]
    subprocess.run(command, cwd=folder, env=os.environ | {"WITNESS": str(witness)}, check=True)

    found = pickle.loads(witness.read_bytes())
    assert 0.02 < found["policy"]["epsilon"] < 1
    assert (expected["explores"], expected["policy explores"]) == ([True, False], False)
    np.testing.assert_equal(found, {key: expected[key] for key in found})
