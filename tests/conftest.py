"""Keeps every Ray that a test starts, in this process or a child, on this machine."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# A Ray head asks cloud metadata addresses who hosts it unless it finds this file.
HOME = tempfile.TemporaryDirectory(prefix="lsc-tests-")
Path(HOME.name, "ray_bootstrap_config.yaml").write_text("{}")
os.environ.pop("RAY_ADDRESS", None)
# Ray's workers and other children import the helpers and examples too.
TESTS = Path(__file__).parent
PATHS = [TESTS, TESTS.with_name("examples"), os.getenv("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(str(path) for path in PATHS if path)
os.environ.update(
    HOME=HOME.name, RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _clean_up():
    yield
    import ray

    ray.shutdown()
    HOME.cleanup()


@pytest.fixture
def build():
    """Builds small LSC algorithms from config keys, on a local Ray, and stops them afterwards."""
    import ray
    from helpers import SMALL

    import lsc_rllib

    if not ray.is_initialized():
        lsc_rllib.start_local_ray(num_cpus=4)
    built = []

    def build(**config):
        built.append(lsc_rllib.LSC(SMALL | config))
        return built[-1]

    yield build
    for algo in built:
        algo.stop()


@pytest.fixture
def cluster():
    """Two nodes of one CPU each."""
    import ray
    from ray.cluster_utils import Cluster

    ray.shutdown()
    cluster = Cluster()
    cluster.add_node(num_cpus=1, include_dashboard=False, node_ip_address="127.0.0.1")
    cluster.add_node(num_cpus=1, resources={"second": 1}, node_ip_address="127.0.0.1")
    yield cluster
    ray.shutdown()
    cluster.shutdown()
